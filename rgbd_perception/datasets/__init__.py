"""Labelled images: their formats, samples and augmentation."""
