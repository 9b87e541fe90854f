"""The shipped systems, a file each."""
