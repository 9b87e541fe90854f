"""Experiments, their stages, and the cache of both."""
