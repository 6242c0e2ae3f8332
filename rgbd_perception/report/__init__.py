"""Result files, overlays and plots."""
