"""The shipped sweeps, a file each."""
