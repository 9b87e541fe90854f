"""Ways to get translations out of a model."""
