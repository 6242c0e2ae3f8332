"""Readers of label files, a module for each format."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rgbd_perception.datasets.formats import coco, cvat, labelme, masks, voc, yolo
from rgbd_perception.datasets.formats.files import parsing, split_folder
from rgbd_perception.datasets.formats.labels import Box, Labels
from rgbd_perception.datasets.formats.outlines import looks_occluded

Reader = Callable[[Path, str], dict[Path, Labels] | None]
"""Takes a file or folder, and the split that is wanted. Gives each photo's labels, or None for another format."""

FORMATS: dict[str, Reader] = {
    "LabelMe": labelme.read,
    "COCO": coco.read,
    "CVAT for images": cvat.read,
    "Pascal VOC": voc.read,
    "YOLO": yolo.read,
    "segmentation masks": masks.read,
}
"""In the order in which they are tried. A new format goes here."""


def read_labels(path: Path, split: str, prefer_masks: bool = False) -> dict[Path, Labels] | None:
    """None for a frame folder, and for anything that is in none of the formats."""
    if (path / "color").is_dir():
        return None
    with parsing(path):
        for read in [masks.read, *FORMATS.values()] if prefer_masks else FORMATS.values():
            if (photos := read(path, split)) is not None:
                return _with_occlusion({p: replace(each, boxes=_once_each(each.boxes)) for p, each in photos.items()})
    part = split_folder(path, split)
    return None if part == path else read_labels(part, split, prefer_masks)


def _once_each(boxes: list[Box]) -> list[Box]:
    """A repeated label would count as a fruit that was missed."""
    return list({(box.name, box.xyxy, *(each.tobytes() for each in box.outlines)): box for box in boxes}.values())


def _with_occlusion(photos: dict[Path, Labels]) -> dict[Path, Labels]:
    """Tools write "not occluded" whether or not anyone looked, so the flags count only if some are set."""
    if any(box.occluded for labels in photos.values() for box in labels.boxes):
        return photos

    def judged(labels: Labels) -> list[Box]:
        # In shares of the image's sides, a round fruit is not round.
        return [replace(box, occluded=None if labels.relative else looks_occluded(box)) for box in labels.boxes]

    return {photo: replace(labels, boxes=judged(labels)) for photo, labels in photos.items()}
