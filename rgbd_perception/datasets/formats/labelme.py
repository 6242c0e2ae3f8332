"""LabelMe's JSON: a file of shapes for each photo."""

from __future__ import annotations

import base64
import json
import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rgbd_perception.datasets.formats import files, outlines
from rgbd_perception.datasets.formats.labels import IGNORE, Box, Labels
from rgbd_perception.errors import PerceptionError
from rgbd_perception.image_files import decode_image, images_in

log = logging.getLogger(__name__)

ENCLOSE_NOTHING = ("point", "points", "line", "linestrip")


def read(path: Path, split: str) -> dict[Path, Labels] | None:
    """Photos without a file are left out: they may show nothing, or nobody may have looked at them yet."""
    candidates = _json_files(path)
    if not candidates:
        return None
    folder = candidates[0].parent
    folders = [folder, *(place for place in (path, path / "images", folder.parent / "images") if place.is_dir())]
    by_stem = {photo.stem: photo for place in reversed(folders) for photo in images_in(place)}
    photos = {}
    for file in candidates:
        if photo := by_stem.get(file.stem):
            photos[photo] = files.labels_or_fault(file, _read_file)
        elif _is_labelme(file):
            with files.parsing(file):
                name = json.loads(file.read_bytes())["imagePath"]
            missing = Labels(fault=f"{file} labels {name}, which is not beside it")
            photo = files.find_photo(name, folders)
            photos[photo or file] = files.labels_or_fault(file, _read_file) if photo else missing
    if path.is_dir() and (left_out := set(by_stem.values()) - set(photos)):
        log.warning("%d photos have no LabelMe file and are left out, such as %s", len(left_out), min(left_out))
    return photos


def _json_files(path: Path) -> list[Path]:
    """All JSON files of the place where LabelMe's are, so that a damaged one is among them."""
    if path.is_file():
        return [path] if path.suffix.lower() == ".json" and _is_labelme(path) else []
    places = (files.files_in(path / inner, "*.json") for inner in ("", "annotations", "labels"))
    return next((each for each in places if any(map(_is_labelme, each))), [])


def _is_labelme(file: Path) -> bool:
    text = file.read_bytes()
    return b'"shapes"' in text and b'"categories"' not in text


def _read_file(file: Path) -> Labels:
    labels = json.loads(file.read_bytes())
    objects = defaultdict(list)
    for number, shape in enumerate(labels["shapes"]):
        if box := _box(shape, file):
            occluded, group = files.flag((shape.get("flags") or {}).get("occluded")), shape.get("group_id")
            key = number if group in (None, "") else (box.name, files.whole(group))
            objects[key].append(replace(box, occluded=occluded, ignored=box.name == IGNORE))
    size = files.image_size(labels.get("imageWidth"), labels.get("imageHeight"))
    return Labels([outlines.merged(parts) for parts in objects.values()], size)


def _box(shape: dict[str, Any], file: Path) -> Box | None:
    name, kind = str(shape["label"]).strip(), shape.get("shape_type") or "polygon"
    points = outlines.points(shape["points"])
    if kind in ENCLOSE_NOTHING:
        return None
    if kind in ("rectangle", "oriented_rectangle"):
        return Box(name, outlines.bounds([points]))
    if kind == "polygon":
        return Box(name, outlines.bounds([points]), outlines=(points,))
    if kind == "circle":
        centre, on_edge = points
        outline = outlines.ellipse_around(centre, np.linalg.norm(on_edge - centre))
        return Box(name, outlines.bounds([outline]), outlines=(outline,), traced=False)
    if kind == "mask":
        mask = decode_image(base64.b64decode(shape["mask"]), cv2.IMREAD_GRAYSCALE, f"a mask in {file}")
        left, top = np.rint(points[0]).astype(int).tolist()
        return outlines.box_of_mask(name, mask > 0, left, top)
    raise PerceptionError(f"{file} has a shape of the unknown type '{kind}'")
