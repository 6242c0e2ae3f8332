"""Moved to `labels` and the package itself."""

from rgbd_perception.datasets.formats import read_labels as read_boxes
from rgbd_perception.datasets.formats.labels import TOO_HIDDEN, Box

__all__ = ["TOO_HIDDEN", "Box", "read_boxes"]
