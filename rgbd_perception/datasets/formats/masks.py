"""Images with a class for each pixel, as CVAT, LabelMe and Roboflow export them."""

from __future__ import annotations

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from rgbd_perception.datasets.formats import files, voc
from rgbd_perception.datasets.formats.labels import UNLABELLED, Labels, Legend
from rgbd_perception.errors import PerceptionError
from rgbd_perception.image_files import images_in

CVAT_LEGEND, ROBOFLOW_LEGEND = "labelmap.txt", "_classes.csv"
NAME_FILES = ("classes.txt", "class_names.txt", "label_names.txt")
ROBOFLOW_SUFFIX = "_mask.png"


def read(path: Path, split: str) -> dict[Path, Labels] | None:
    if folder := files.first_folder(path, "SegmentationClassPNG", "SegmentationClass"):
        images = path / "JPEGImages"
        if not images.is_dir():
            raise PerceptionError(f"{path} has masks but no JPEGImages: export the photos too")
        photos = voc.listed(files.photos_under(images), images, path / "ImageSets/Segmentation", split)
        masks = {photo: folder / photo.relative_to(images).with_suffix(".png") for photo in photos}
    elif (path / ROBOFLOW_LEGEND).is_file() and files.files_in(path, f"*{ROBOFLOW_SUFFIX}"):
        photos = [photo for photo in images_in(path) if not photo.name.endswith(ROBOFLOW_SUFFIX)]
        masks = {photo: path / f"{photo.stem}{ROBOFLOW_SUFFIX}" for photo in photos}
    else:
        return None
    legend = read_legend(path)
    if legend is None:
        raise PerceptionError(
            f"{path} has masks, but no {CVAT_LEGEND} or class_names.txt to say what their values mean"
        )
    return {photo: Labels(mask=mask, legend=legend) for photo, mask in masks.items()}


def read_legend(folder: Path) -> Legend | None:
    """From a file in the folder, or from a list of names above it."""
    inside = [folder / name for name in (CVAT_LEGEND, ROBOFLOW_LEGEND, *NAME_FILES)]
    file = next(filter(Path.is_file, [*inside, *(folder.parent / name for name in NAME_FILES)]), None)
    if file is None:
        return None
    with files.parsing(file):
        if file.name == CVAT_LEGEND:
            rows = [line.split(":") for line in files.read_lines(file) if line and not line.startswith("#")]
            colors = tuple(tuple(map(int, color.split(","))) for _, color, *_ in rows)
            if len(set(colors)) < len(colors) or any(len(color) != 3 for color in colors):
                raise ValueError("each class needs a red, green and blue that no other has")
            legend = Legend(tuple(name for name, *_ in rows), colors)
        elif file.name == ROBOFLOW_LEGEND:
            _header, *rows = filter(None, csv.reader(files.read_lines(file)))
            names = {files.whole(value): name.strip() for value, name in rows}
            legend = Legend(tuple(names[value] for value in range(len(names))))
        else:
            legend = Legend(tuple(files.read_names(file)))
    if not 0 < len(legend.names) < UNLABELLED:
        raise PerceptionError(f"{file} must name from 1 to {UNLABELLED - 1} classes, a line each")
    return legend


def read_mask(path: Path, legend: Legend | None) -> np.ndarray:
    """A class number a pixel: from grey or palette values, or from the legend's colours."""
    try:
        with Image.open(path) as image:
            colors = legend.colors if legend and image.mode != "L" else ()
            pixels = np.array(image.convert("RGB") if colors else image)
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise PerceptionError(f"{path} is not a readable image") from None
    if colors:
        labels = np.full(pixels.shape[:2], UNLABELLED, np.uint8)
        for number, color in enumerate(colors):
            labels[(pixels == color).all(axis=2)] = number
        return labels
    if pixels.ndim == 3 and pixels.shape[2] >= 3 and (pixels[..., 1:3] == pixels[..., :1]).all():
        pixels = pixels[..., 0]  # Grey, saved as colour.
    if pixels.ndim != 2 or pixels.max() > UNLABELLED:
        raise PerceptionError(f"{path} must hold a class number a pixel, or come with a {CVAT_LEGEND} for its colours")
    return pixels.astype(np.uint8)
