"""Label images, and what their values mean."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from rgbd_perception.datasets.formats.box_files import Box, parsing, read_lines
from rgbd_perception.errors import PerceptionError

UNLABELLED = 255


def read_class_names(folder: Path) -> list[str] | None:
    """The names of the label values from 0 up: classes.txt, in the folder or above it, or CVAT's labelmap.txt."""
    for file in (folder / "classes.txt", folder / "labelmap.txt", folder.parent / "classes.txt"):
        if file.is_file():
            with parsing(file):
                names = list(_colors(file)) if file.stem == "labelmap" else read_lines(file)
            if not 0 < len(names) < UNLABELLED:
                raise PerceptionError(f"{file} must name from 1 to {UNLABELLED - 1} classes, a line each")
            return names
    return None


def _colors(labelmap: Path) -> dict[str, list[int]]:
    rows = (line.split(":") for line in read_lines(labelmap) if line and not line.startswith("#"))
    return {name: [int(level) for level in color.split(",")] for name, color, *_ in rows}


def read_mask(path: Path, folder: Path) -> np.ndarray:
    """A class number a pixel: from grey or palette values, or from colours by the folder's labelmap.txt."""
    try:
        with Image.open(path) as image:
            labelmap = folder / "labelmap.txt"
            by_color = labelmap.is_file() and image.mode != "L"
            pixels = np.array(image.convert("RGB") if by_color else image)
    except (OSError, SyntaxError, Image.DecompressionBombError):
        raise PerceptionError(f"{path} is not a readable image") from None
    if by_color:
        labels = np.full(pixels.shape[:2], UNLABELLED, np.uint8)
        for number, color in enumerate(_colors(labelmap).values()):
            labels[(pixels == color).all(axis=2)] = number
        return labels
    if pixels.ndim == 3 and pixels.shape[2] >= 3 and (pixels[..., 1:3] == pixels[..., :1]).all():
        pixels = pixels[..., 0]  # Grey, saved as colour.
    if pixels.ndim != 2 or pixels.max() > UNLABELLED:
        raise PerceptionError(f"{path} must hold a class number a pixel, or come with a labelmap.txt for its colours")
    return pixels.astype(np.uint8)


def draw_outlines(boxes: Iterable[Box], values: Sequence[int], size: tuple[int, int], kind: type) -> np.ndarray:
    """Each polygon filled with its value, on 0. A box without one gets the ellipse inside it."""
    image: np.ndarray = np.zeros(size[::-1], kind)
    for box, value in zip(boxes, values, strict=True):
        x1, y1, x2, y2 = box.xyxy
        turn = np.linspace(0, 2 * np.pi, 24)
        ellipse = np.column_stack([x1 + x2 + (x2 - x1) * np.cos(turn), y1 + y2 + (y2 - y1) * np.sin(turn)]) / 2
        for outline in box.outlines or [ellipse]:
            cv2.fillPoly(image, [np.round(8 * outline - 4).astype(np.int32)], [int(value)], shift=3)
    return image
