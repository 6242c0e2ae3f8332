"""Moved to `labels`."""

from rgbd_perception.datasets.formats.labels import UNLABELLED

__all__ = ["UNLABELLED"]
