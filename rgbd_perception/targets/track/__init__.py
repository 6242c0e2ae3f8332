"""Ids, smoothing, the map and the check of the robot. Begin at tracker.py; tracks.py is the table it keeps."""

from rgbd_perception.targets.track.tracker import Tracker

__all__ = ["Tracker"]
