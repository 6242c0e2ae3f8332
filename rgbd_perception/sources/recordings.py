"""Opens whatever recording a path names."""

from __future__ import annotations

from pathlib import Path

from rgbd_perception.errors import PerceptionError
from rgbd_perception.image_files import IMAGE_SUFFIXES, UNREAD_SUFFIXES
from rgbd_perception.messages.poses import wanted_frames
from rgbd_perception.settings import PerceptionSettings, TopicSettings
from rgbd_perception.sources.bag.source import BagSource, is_bag
from rgbd_perception.sources.folder import FolderSource, unread
from rgbd_perception.sources.video import VideoSource

Recording = BagSource | FolderSource | VideoSource


def open_recording(path: Path, given: TopicSettings) -> Recording:
    """A bag's frames carry a pose for each TF frame that the settings name."""
    if not path.exists():
        raise PerceptionError(f"input {path} does not exist")
    settings = PerceptionSettings(**given.model_dump(include=set(PerceptionSettings.model_fields)))
    if is_bag(path):
        return BagSource(path, settings)
    if wanted_frames(settings):
        raise PerceptionError(f"a target, fixed or reach frame needs a bag with TF, and {path} is not a bag")
    if path.is_file() and path.suffix.lower() in UNREAD_SUFFIXES:
        raise PerceptionError(unread(path))
    return FolderSource(path) if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES else VideoSource(path)
