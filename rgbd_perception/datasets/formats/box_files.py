"""Box labels as COCO, Pascal VOC, YOLO and the simulator store them, in the layouts of the common labelling tools."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree import ElementTree

import cv2
import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.image_files import images_in
from rgbd_perception.yaml_files import read_yaml

TOO_HIDDEN = 0.8
"""Finding a fruit that is more hidden than this is neither asked for nor punished."""


@dataclass(frozen=True)
class Box:
    name: str
    xyxy: tuple[float, ...]
    occluded: bool | None = None
    ignored: bool = False
    outlines: tuple[np.ndarray, ...] = ()
    """Polygons of (points, 2)."""
    ripeness: float | None = None
    stem: tuple[float, ...] | None = None
    """A unit vector in the optical frame."""


@dataclass(frozen=True)
class Labels:
    """Of one photo."""

    boxes: list[Box] = field(default_factory=list)
    size: tuple[int, int] | None = None
    """The image size that the labelling tool saw, if it says."""
    relative: bool = False
    """Coordinates are shares of the image's width and height."""
    fault: str | None = None
    """Why they cannot be used. It is raised when the photo is read, so that every bad file gets named."""


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, SyntaxError, AttributeError) as error:
        raise PerceptionError(f"the labels in {path} cannot be read ({type(error).__name__}: {error})") from None


def read_boxes(path: Path, split: str) -> dict[Path, Labels] | None:
    """None if `path` is in none of the formats."""
    with parsing(path):
        if path.suffix.lower() == ".json":
            return _checked_flags(_read_coco(path))
        if path.suffix.lower() in (".yaml", ".yml"):
            return _read_yolo_index(path, split)
        if (path / "color").is_dir() or not path.is_dir():
            return None
        if (path / "Annotations").is_dir() or any(path.glob("*.xml")):
            return _checked_flags(_read_voc(path))
        for names, images in (("classes.txt", "images"), ("obj.names", "obj_train_data")):
            if (path / names).is_file() and (path / images).is_dir():
                return _read_yolo(images_in(path / images), read_lines(path / names))
    return None


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text("utf-8-sig").strip().splitlines()]


def _checked_flags(photos: dict[Path, Labels]) -> dict[Path, Labels]:
    """Tools write "not occluded" whether or not anyone looked, so the flags count only if some are set."""
    looked = any(box.occluded for labels in photos.values() for box in labels.boxes)
    return {
        photo: replace(
            labels, boxes=[b if looked else replace(b, occluded=_outline_is_occluded(b.outlines)) for b in labels.boxes]
        )
        for photo, labels in photos.items()
    }


def _outline_is_occluded(outlines: tuple[np.ndarray, ...]) -> bool | None:
    """A whole tomato nearly fills the circle around its outline. Between the clear cases, the outline does not tell."""
    if sum(map(len, outlines)) < 6:  # Some tools write the box as a polygon.
        return None
    radius = cv2.minEnclosingCircle(np.concatenate(outlines))[1]
    filled = sum(map(cv2.contourArea, outlines)) / (np.pi * radius**2 + 1e-6)
    return None if 0.6 < filled < 0.74 else filled <= 0.6


def _points(numbers: Iterable[float]) -> np.ndarray:
    return np.array(list(numbers), np.float32).reshape(-1, 2)


def _find(name: str, folders: Iterable[Path]) -> Path | None:
    """Tools write names with backslashes, or with folders that only their own server had."""
    parts = PureWindowsPath(name).parts
    tries = [folder.joinpath(*parts[start:]) for start in range(len(parts)) for folder in folders]
    return next((path for path in tries if path.is_file()), None)


def _read_coco(path: Path) -> dict[Path, Labels]:
    coco = json.loads(path.read_bytes())
    above, subset = path.parent.parent / "images", path.stem.removeprefix("instances_")
    folders = (path.with_suffix(""), path.parent, path.parent / "images", above / subset, above)
    photos, by_id = {}, {}
    for image in coco["images"]:
        name = image["file_name"]
        photo = _find(name, folders)
        size = (int(image["width"]), int(image["height"])) if image.get("width") else None
        fault = None if photo else f"{path} lists {name}, which is not beside it or in a folder named images"
        if photo in photos:
            raise PerceptionError(f"{path} lists {photo} twice")
        photos[photo or Path(name)] = by_id[image["id"]] = Labels(size=size, fault=fault)
    names = {category["id"]: category["name"] for category in coco["categories"]}
    for label in coco["annotations"]:
        x, y, width, height = map(float, label["bbox"])
        polygons = label.get("segmentation")
        outlines = tuple(map(_points, polygons)) if isinstance(polygons, list) else ()
        flag = label.get("attributes", {}).get("occluded")
        name, corners = names[label["category_id"]], (x, y, x + width, y + height)
        by_id[label["image_id"]].boxes.append(Box(name, corners, flag, bool(label.get("iscrowd")), outlines))
    return photos


def _read_voc(folder: Path) -> dict[Path, Labels]:
    def within(*names: str) -> Path:
        return next((folder / name for name in names if (folder / name).is_dir()), folder)

    def box(label: Any) -> Box:
        corners = tuple(float(label.findtext(f"bndbox/{side}")) for side in ("xmin", "ymin", "xmax", "ymax"))
        flag = {"0": False, "1": True}.get(label.findtext("occluded", "").strip())
        return Box(label.findtext("name").strip(), corners, flag, label.findtext("difficult", "").strip() == "1")

    photos = {}
    for photo in images_in(within("JPEGImages", "images")):
        file = within("Annotations") / f"{photo.stem}.xml"
        try:
            with parsing(file):
                root = ElementTree.parse(file)
                width, height = (int(root.findtext(f"size/{side}") or 0) for side in ("width", "height"))
                photos[photo] = Labels(list(map(box, root.findall("object"))), (width, height) if width else None)
        except (PerceptionError, FileNotFoundError) as error:
            photos[photo] = Labels(fault=str(error) if file.exists() else f"{photo} has no label file {file}")
    return photos


def _read_yolo_index(path: Path, split: str) -> dict[Path, Labels]:
    index = read_yaml(path)
    if not index.get(split):
        raise PerceptionError(f"{path} names no `{split}` images")
    root, photos = path.parent / (index.get("path") or ""), []
    for entry in index[split] if isinstance(index[split], list) else [index[split]]:
        # Roboflow writes ../train/images for a folder that lies beside the file.
        places = (root / entry, path.parent / entry.removeprefix("../"))
        place = next((place for place in places if place.exists()), None)
        if place is None:
            raise PerceptionError(f"{path} names {entry}, which does not exist")
        if place.is_dir():
            photos += images_in(place)
        else:
            photos += [_find(line, [place.parent]) or Path(line) for line in read_lines(place) if line]
    return _read_yolo(photos, index["names"])


def _yolo_label_file(photo: Path) -> Path:
    head, images, tail = f"/{photo.as_posix()}".rpartition("/images/")
    return Path(f"{head}/labels/{tail}"[1:] if images else photo).with_suffix(".txt")


def _read_yolo(photos: list[Path], names: Any) -> dict[Path, Labels]:
    """As in YOLO, a photo without a label file shows no fruit."""
    names = names if isinstance(names, dict) else dict(enumerate(names))

    def box(line: str) -> Box:
        number, *rest = line.split()
        points = _points(map(float, rest))
        if len(points) == 2:
            return Box(str(names[int(number)]), (*points[0] - points[1] / 2, *points[0] + points[1] / 2))
        return Box(str(names[int(number)]), (*points.min(axis=0), *points.max(axis=0)), outlines=(points,))

    files = {photo: _yolo_label_file(photo) for photo in photos}
    if photos and not any(file.is_file() for file in files.values()):
        raise PerceptionError(f"no photo has a YOLO label file, such as {files[photos[0]]}")
    found = {}
    for photo, file in files.items():
        try:
            with parsing(file):
                lines = read_lines(file) if file.is_file() else []
                found[photo] = Labels([box(line) for line in lines if line], relative=True)
        except PerceptionError as error:
            found[photo] = Labels(fault=str(error))
    return found


def read_truth(path: Path) -> dict[str, Labels]:
    """By frame name."""
    with parsing(path):
        return {
            record["frame"]: Labels(
                [
                    Box(
                        t["maturity"],
                        tuple(t["box_xyxy"]),
                        t["occluded"],
                        t.get("hidden", 0) > TOO_HIDDEN,
                        ripeness=t.get("ripeness"),
                        stem=t.get("stem"),
                    )
                    for t in record["tomatoes"]
                ]
            )
            for record in map(json.loads, filter(None, read_lines(path)))
        }
