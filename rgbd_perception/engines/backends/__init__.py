"""A file for each way to compile and run a stage."""
