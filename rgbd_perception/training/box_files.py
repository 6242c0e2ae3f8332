"""Box labels as COCO, Pascal VOC, YOLO and the simulator store them."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.sources.image_files import images_in
from rgbd_perception.yaml_files import read_yaml

TOO_HIDDEN = 0.8
"""Finding a simulated fruit that is more hidden than this is neither asked for nor punished."""


@dataclass(frozen=True)
class Box:
    name: str
    xyxy: tuple[float, ...]
    occluded: bool | None = None
    ignored: bool = False
    relative: bool = False
    """The corners are shares of the image's width and height."""


def _outline_is_occluded(polygons: object) -> bool | None:
    """A whole tomato nearly fills the circle around its outline. Between the clear cases, the outline does not tell."""
    if not isinstance(polygons, list) or sum(map(len, polygons)) < 12:  # Some tools write the box as a polygon.
        return None
    outlines = [np.array(polygon, np.float32).reshape(-1, 2) for polygon in polygons]
    radius = cv2.minEnclosingCircle(np.concatenate(outlines))[1]
    filled = sum(map(cv2.contourArea, outlines)) / (np.pi * radius**2 + 1e-6)
    return None if 0.6 < filled < 0.74 else filled <= 0.6


def read_coco(path: Path) -> dict[Path, list[Box]]:
    coco = json.loads(path.read_bytes())
    folders = (path.with_suffix(""), path.parent, path.parent / "images")
    photos = {}
    for image in coco["images"]:
        found = [folder / image["file_name"] for folder in folders if (folder / image["file_name"]).is_file()]
        if not found:
            raise PerceptionError(f"{path} lists {image['file_name']}, which is not in {folders[0]} or beside it")
        photos[image["id"]] = found[0]
    names = {category["id"]: category["name"] for category in coco["categories"]}
    boxes: dict[Path, list[Box]] = {photo: [] for photo in photos.values()}
    for label in coco["annotations"]:
        x, y, width, height = map(float, label["bbox"])
        occluded = _outline_is_occluded(label.get("segmentation"))
        box = Box(names[label["category_id"]], (x, y, x + width, y + height), occluded, bool(label.get("iscrowd")))
        boxes[photos[label["image_id"]]].append(box)
    return boxes


def read_voc(folder: Path) -> dict[Path, list[Box]]:
    """VOC's `occluded` is left unread: labelling tools write 0 there whether or not anyone looked."""
    boxes = {}
    for photo in images_in(folder / "JPEGImages"):
        boxes[photo] = [
            Box(
                label.findtext("name", "").strip(),
                tuple(float(label.findtext(f"bndbox/{side}", "")) for side in ("xmin", "ymin", "xmax", "ymax")),
                ignored=label.findtext("difficult") == "1",
            )
            for label in ElementTree.parse(folder / "Annotations" / f"{photo.stem}.xml").iter("object")
        ]
    return boxes


def read_yolo(path: Path) -> dict[Path, list[Box]]:
    """The `train` split. As in YOLO, a photo without a label file shows no fruit."""
    index = read_yaml(path)
    images = Path(index["train"])
    labels = path.parent.joinpath(*("labels" if part == "images" else part for part in images.parts))
    if not labels.is_dir():
        raise PerceptionError(f"{path}: the label folder {labels} does not exist")
    boxes: dict[Path, list[Box]] = {}
    for photo in images_in(path.parent / images):
        file, boxes[photo] = labels / f"{photo.stem}.txt", []
        for line in file.read_text("utf-8-sig").splitlines() if file.is_file() else []:
            if line.strip():
                number, x, y, w, h = map(float, line.split())
                corners = (x - w / 2, y - h / 2, x + w / 2, y + h / 2)
                boxes[photo].append(Box(str(index["names"][int(number)]), corners, relative=True))
    return boxes


def read_truth(path: Path) -> dict[str, list[Box]]:
    """By frame name."""
    return {
        record["frame"]: [
            Box(t["maturity"], tuple(t["box_xyxy"]), t["occluded"], t.get("hidden", 0) > TOO_HIDDEN)
            for t in record["tomatoes"]
        ]
        for record in map(json.loads, path.read_bytes().splitlines())
    }
