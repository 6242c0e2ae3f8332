"""Pascal VOC: an XML file of boxes for each photo."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from rgbd_perception.datasets.formats import files
from rgbd_perception.datasets.formats.labels import Box, Labels
from rgbd_perception.image_files import images_in

SIDES = ("xmin", "ymin", "xmax", "ymax")


def read(path: Path, split: str) -> dict[Path, Labels] | None:
    others = (place for place in (path / "annotations", path / "labels") if any(place.rglob("*.xml")))
    annotations = files.first_folder(path, "Annotations") or next(others, path)
    if annotations == path and not files.files_in(path, "*.xml"):
        return None
    images = files.first_folder(path, "JPEGImages", "images") or path
    photos = images_in(path) if images == path else files.photos_under(files.split_folder(images, split))
    found = {}
    for photo in listed(photos, images, path / "ImageSets/Main", split):
        mirrored = annotations / photo.relative_to(images).with_suffix(".xml")
        file = mirrored if mirrored.is_file() else annotations / mirrored.name
        missing = Labels(fault=f"{photo} has no label file {mirrored}")
        found[photo] = files.labels_or_fault(file, _read_file) if file.is_file() else missing
    return found


def listed(photos: list[Path], images: Path, lists: Path, split: str) -> list[Path]:
    """The split's photos, where a folder of ImageSets divides them into several."""
    parts = [file for file in files.files_in(lists, "*.txt") if file.stem.lower() in files.SPLIT_NAMES]
    if len(parts) < 2:
        return photos
    names = set(files.read_lines(files.of_split(parts, split)))
    return [photo for photo in photos if photo.relative_to(images).with_suffix("").as_posix() in names]


def _read_file(file: Path) -> Labels:
    root = ElementTree.parse(file)
    size = files.image_size(root.findtext("size/width"), root.findtext("size/height"))
    return Labels([_box(label) for label in root.findall("object")], size)


def _box(label: Any) -> Box:
    if label.find("bndbox") is None:
        raise ValueError("an object has no bndbox, so this is not Pascal VOC")
    return Box(
        label.findtext("name").strip(),
        tuple(float(label.findtext(f"bndbox/{side}")) for side in SIDES),
        occluded=files.flag(label.findtext("occluded")),
        ignored=bool(files.flag(label.findtext("difficult"))),
    )
