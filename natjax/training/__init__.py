"""The optimizer, the compiled step and the loop."""
