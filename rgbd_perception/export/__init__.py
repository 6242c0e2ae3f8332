"""The files that `run` and `simulate` write."""
