"""From decoder states to tokens."""
