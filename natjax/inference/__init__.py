"""The model folder, and text to text."""
