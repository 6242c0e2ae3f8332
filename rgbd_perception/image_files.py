"""Reading and writing image files."""

from __future__ import annotations

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import from_millimetres

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
MAX_FILE_SIDE = 9000
"""A file may hold as many pixels as a square of this side."""


def images_in(folder: Path) -> list[Path]:
    """In name order, without the hidden twins that macOS leaves on removable drives."""
    return sorted(p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and not p.name.startswith("."))


def check_size(width: int, height: int, max_side: int, name: object) -> None:
    if not 0 < width * height <= max_side**2:
        raise PerceptionError(f"{name} of {width}x{height} is outside the limit of {max_side}x{max_side} pixels")


def decode_image(data: bytes, flags: int, name: object, max_side: int = MAX_FILE_SIDE) -> np.ndarray:
    """The size is read from the header first, so that no memory goes to an image past the limit."""
    try:
        check_size(*Image.open(io.BytesIO(data)).size, max_side, name)
        image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except Image.DecompressionBombError:
        raise PerceptionError(f"{name} is outside the limit of {max_side}x{max_side} pixels") from None
    except (cv2.error, OSError, ValueError):
        image = None
    if image is None:
        raise PerceptionError(f"{name} is not a readable image")
    return image


def read_color(path: Path, upright: bool = True) -> np.ndarray:
    """RGB, turned as its EXIF data says if `upright`."""
    flags = cv2.IMREAD_COLOR_RGB | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    return decode_image(path.read_bytes(), flags, path)


def read_depth(path: Path) -> np.ndarray:
    depth_mm = decode_image(path.read_bytes(), cv2.IMREAD_UNCHANGED, path)
    if depth_mm.dtype != np.uint16 or depth_mm.ndim != 2:
        raise PerceptionError(f"{path} is not depth: it must have one 16-bit channel of millimetres")
    return from_millimetres(depth_mm)


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    """Of RGB, or one channel."""
    return cv2.imencode(suffix, cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image)[1].tobytes()


def write_image(path: Path, image: np.ndarray) -> None:
    """Makes the folder too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_image(image, path.suffix))
