"""COCO's JSON: boxes, polygons and run-length masks."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from rgbd_perception.datasets.formats import files, outlines
from rgbd_perception.datasets.formats.labels import Box, Labels
from rgbd_perception.errors import PerceptionError
from rgbd_perception.image_files import MAX_FILE_SIDE, check_size

SECTIONS = ("images", "annotations", "categories")


def read(path: Path, split: str) -> dict[Path, Labels] | None:
    if path.is_dir():
        found = _files_for(path)
        if not found:
            return None
        # A folder that is one split, such as valid/, needs no choice.
        is_a_split = len(found) == 1 and path.resolve().name.lower() in files.SPLIT_NAMES
        path = found[0] if is_a_split else files.of_split(found, split)
    elif path.suffix.lower() != ".json":
        return None
    with files.parsing(path):
        return _read_file(path)


def _files_for(folder: Path) -> list[Path]:
    """The COCO files in a folder, in its annotations/, or beside it under its name."""
    inside = (files.files_in(folder, each) for each in ("*.json", "annotations/instances_*.json", "annotations/*.json"))
    for candidates in (*inside, [folder.parent / f"{folder.name}.json"]):
        # A search for the word, so that a damaged file is still found, and then named as damaged.
        if found := [file for file in candidates if file.is_file() and b'"images"' in file.read_bytes()]:
            return found
    return []


def _read_file(path: Path) -> dict[Path, Labels]:
    coco = json.loads(path.read_bytes())
    if not isinstance(coco, dict) or not all(section in coco for section in SECTIONS):
        raise PerceptionError(f"{path} is not COCO, which has {', '.join(SECTIONS)}: export the labels as COCO or YOLO")
    photos: dict[Path, Labels] = {}
    by_id: dict[Any, Labels] = {}
    found = _find_photos(path, [image["file_name"] for image in coco["images"]])
    for image, photo in zip(coco["images"], found, strict=True):
        name = image["file_name"]
        if photo in photos or _id(image["id"]) in by_id:
            raise PerceptionError(f"{path} lists {name}, or its id {image['id']}, twice")
        fault = None if photo else f"{path} lists {name}, which is not beside it, or once under a folder named images"
        size = files.image_size(image.get("width"), image.get("height"))
        photos[photo or Path(name)] = by_id[_id(image["id"])] = Labels(size=size, fault=fault)

    names = {_id(category["id"]): str(category["name"]).strip() for category in coco["categories"]}
    masks_are_crowds = not _marks_every_mask_as_crowd(coco)
    for label in coco["annotations"]:
        image_id, category_id = _id(label["image_id"]), _id(label["category_id"])
        if image_id not in by_id or category_id not in names:
            raise ValueError(f"a label has image_id {image_id} and category_id {category_id}, and one is not listed")
        by_id[image_id].boxes.append(_box(label, names[category_id], masks_are_crowds))
    return photos


def _id(value: Any) -> str:
    """The same for 7, 7.0 and "7"."""
    return str(value).strip().removesuffix(".0")


def _find_photos(path: Path, names: list[str]) -> list[Path | None]:
    subset = path.stem.removeprefix("instances_").removeprefix("person_keypoints_")
    beside, above = path.parent, path.parent.resolve().parent
    folders = [beside / subset, beside / "images" / subset, beside, beside / "images"]
    folders += [above / "images" / subset, above / "images", above / subset]
    found = [files.find_photo(name, folders) for name in names]
    if all(found):
        return found
    elsewhere = defaultdict(list)
    images = files.first_folder(path.parent, "images", "../images")
    for photo in files.photos_under(images) if images else ():
        elsewhere[photo.name].append(photo)
    namesakes = (elsewhere[PureWindowsPath(name).name] for name in names)
    return [photo or (same[0] if len(same) == 1 else None) for photo, same in zip(found, namesakes, strict=True)]


def _marks_every_mask_as_crowd(coco: dict[str, Any]) -> bool:
    """In COCO, `iscrowd` means many objects under one label. CVAT sets it on each ellipse, brush and SAM label.

    Only CVAT's writer, Datumaro, adds `attributes` and gives the date as 0. And no data set is all crowds.
    """
    return (
        any("attributes" in label for label in coco["annotations"])
        or any(image.get("date_captured") in (0, "0") for image in coco["images"])
        or all(files.flag(label.get("iscrowd")) for label in coco["annotations"])
    )


def _box(label: dict[str, Any], name: str, masks_are_crowds: bool) -> Box:
    shape, attributes = label.get("segmentation") or [], label.get("attributes") or {}
    if isinstance(shape, dict):
        box = _box_of_runs(name, shape)
    else:
        nested = shape if all(isinstance(each, list) for each in shape) else [shape]
        polygons = tuple(outlines.points(each) for each in nested if each)
        box = Box(name, outlines.bounds(polygons), outlines=polygons) if polygons else None

    x, y, width, height = map(float, label.get("bbox") or (0, 0, 0, 0))
    xyxy: tuple[float, ...] = (x, y, x + width, y + height)
    if box is None:
        degrees = float(attributes.get("rotation") or 0)
        box = Box(name, outlines.bounds([outlines.turned(outlines.corners(xyxy), degrees)]) if degrees else xyxy)
    elif width and height:
        box = replace(box, xyxy=xyxy)
    crowd = bool(files.flag(label.get("iscrowd"))) and (masks_are_crowds or not isinstance(shape, dict))
    return replace(box, occluded=files.flag(attributes.get("occluded")), ignored=crowd)


def _box_of_runs(name: str, rle: dict[str, Any]) -> Box | None:
    """The runs go down the columns."""
    height, width = map(files.whole, rle["size"])
    check_size(width, height, MAX_FILE_SIDE, "a mask")
    counts = rle["counts"]
    runs = _unpack(counts) if isinstance(counts, str) else [int(float(count)) for count in counts]
    if sum(runs) != width * height or min(runs) < 0:
        raise ValueError(f"the runs of a mask do not add up to its size of {width}x{height}")
    if len(runs) < 2:
        return None
    # Most of a photo is empty columns before and after the object, which need not be spelt out.
    left, runs[0] = divmod(runs[0], height)
    if len(runs) % 2:
        runs[-1] %= height
    return outlines.box_of_mask(name, np.reshape(outlines.runs_to_pixels(runs), (-1, height)).T, left, 0)


def _unpack(text: str) -> list[int]:
    """COCO's compressed runs: signed numbers in groups of 5 bits, the lowest first, each a character from "0" up."""
    data_bits, sign_bit, more_bit = 0x1F, 0x10, 0x20
    runs: list[int] = []
    value = shift = 0
    for group in (ord(character) - ord("0") for character in text):
        value |= (group & data_bits) << shift
        shift += 5
        if not group & more_bit:
            value -= (1 << shift) if group & sign_bit else 0
            # From the fourth on, a number is the difference from the last run of the same kind.
            runs.append(value + runs[-2] if len(runs) > 2 else value)
            value = shift = 0
    return runs
