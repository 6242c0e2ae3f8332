"""Scores, plots and timing."""
