"""CVAT's own format, "CVAT for images 1.1": one XML file for all photos."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from rgbd_perception.datasets.formats import files, outlines
from rgbd_perception.datasets.formats.labels import Box, Labels
from rgbd_perception.errors import PerceptionError
from rgbd_perception.image_files import MAX_FILE_SIDE, check_size


def read(path: Path, split: str) -> dict[Path, Labels] | None:
    file = path / "annotations.xml" if path.is_dir() else path
    if file.suffix.lower() != ".xml" or not file.is_file():
        return None
    with files.parsing(file):
        root = ElementTree.parse(file).getroot()
        if root.tag != "annotations" or root.find("track") is not None:
            raise PerceptionError(f"{file} is not in the format CVAT for images. For Pascal VOC, name the folder")
        # A project's export holds all its subsets, and has a folder of photos for each.
        subsets = {image.get("subset", "") for image in root.iter("image")}
        subset = files.of_split([file / name for name in sorted(subsets)], split).name if len(subsets) > 1 else None
        photos = {}
        for image in root.iter("image"):
            if subset in (None, image.get("subset")):
                name, images = image.attrib["name"], file.parent / "images"
                photo = files.find_photo(name, [images / image.get("subset", ""), images, file.parent])
                size = files.image_size(image.get("width"), image.get("height"))
                photos[photo or Path(name)] = Labels(_boxes(image), size)
        return photos


def _boxes(image: Any) -> list[Box]:
    objects = defaultdict(list)
    for shape in image:
        if box := _box(shape):
            occluded = files.flag(shape.get("occluded"))
            objects[box.name, files.whole(shape.get("group_id", 0)) or shape].append(replace(box, occluded=occluded))
    return [outlines.merged(parts) for parts in objects.values()]


def _box(shape: Any) -> Box | None:
    """None for tags, points, lines and skeletons, which enclose nothing."""

    def numbers(*keys: str) -> list[float]:
        return [float(shape.attrib[key]) for key in keys]

    name, degrees = shape.get("label", ""), float(shape.get("rotation", 0))
    if shape.tag == "box":
        corners = outlines.corners(numbers("xtl", "ytl", "xbr", "ybr"))
        return Box(name, outlines.bounds([outlines.turned(corners, degrees)]))
    if shape.tag == "ellipse":
        outline = outlines.turned(outlines.ellipse_around(numbers("cx", "cy"), numbers("rx", "ry")), degrees)
        return Box(name, outlines.bounds([outline]), outlines=(outline,), traced=False)
    if shape.tag == "polygon":
        outline = outlines.points(shape.attrib["points"].replace(";", ",").split(","))
        return Box(name, outlines.bounds([outline]), outlines=(outline,))
    if shape.tag == "mask":
        left, top, width, height = map(files.whole, numbers("left", "top", "width", "height"))
        check_size(width, height, MAX_FILE_SIDE, "a mask")
        runs = [int(run) for run in shape.attrib["rle"].split(",")]
        if sum(runs) != width * height:
            raise ValueError(f"the runs of a mask do not add up to its size of {width}x{height}")
        return outlines.box_of_mask(name, outlines.runs_to_pixels(runs).reshape(height, width), left, top)
    return None
