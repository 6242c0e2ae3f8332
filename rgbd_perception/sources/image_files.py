"""Reading and writing image files."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import from_millimetres

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")


def images_in(folder: Path) -> list[Path]:
    """In name order, without the hidden twins that macOS leaves on removable drives."""
    return sorted(p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and not p.name.startswith("."))


def decode_image(data: bytes | np.ndarray, flags: int, name: object) -> np.ndarray:
    try:
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        image = None
    if image is None:
        raise PerceptionError(f"{name} is not a readable image")
    return image


def read_color(path: Path, upright: bool = True) -> np.ndarray:
    """RGB, turned as its EXIF data says if `upright`."""
    flags = cv2.IMREAD_COLOR | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    return cv2.cvtColor(decode_image(path.read_bytes(), flags, path), cv2.COLOR_BGR2RGB)


def read_depth(path: Path) -> np.ndarray:
    depth_mm = decode_image(path.read_bytes(), cv2.IMREAD_UNCHANGED, path)
    if depth_mm.dtype != np.uint16 or depth_mm.ndim != 2:
        raise PerceptionError(f"{path} is not depth: it must have one 16-bit channel of millimetres")
    return from_millimetres(depth_mm)


def write_image(path: Path, image: np.ndarray) -> None:
    """Writes RGB, or one channel, and makes the folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    path.write_bytes(cv2.imencode(path.suffix, pixels)[1].tobytes())
