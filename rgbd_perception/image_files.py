"""Reading and writing image files."""

from __future__ import annotations

import io
from pathlib import Path

import cv2
import numpy as np
import pi_heif
from PIL import Image, ImageOps

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import from_millimetres

HEIF_SUFFIXES = (".heic", ".heif", ".hif")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".avif", *HEIF_SUFFIXES)
UNREAD_SUFFIXES = (".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".jxl")
"""Photos that cannot be read. Given a camera's raw file, a decoder would return its small preview."""
MAX_FILE_SIDE = 9000
"""A file may hold as many pixels as a square of this side."""
PLAIN_PNG = {("RGB", cv2.IMREAD_COLOR_RGB), ("I;16", cv2.IMREAD_UNCHANGED)}
"""Pillow's modes, each with the OpenCV flags that give the same pixels."""

pi_heif.register_heif_opener()


def images_in(folder: Path) -> list[Path]:
    """In name order, without the hidden twins that macOS leaves, or the HEIC original beside a converted photo."""
    paths = sorted(p for p in folder.iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and not p.name.startswith("."))
    converted = {path.stem for path in paths if path.suffix.lower() not in HEIF_SUFFIXES}
    return [path for path in paths if path.suffix.lower() not in HEIF_SUFFIXES or path.stem not in converted]


def check_size(width: int, height: int, max_side: int, name: object) -> None:
    if not 0 < width * height <= max_side**2:
        raise PerceptionError(f"{name} of {width}x{height} is outside the limit of {max_side}x{max_side} pixels")


def decode_image(data: bytes, flags: int, name: object, max_side: int = MAX_FILE_SIDE) -> np.ndarray:
    """`flags` are OpenCV's. The size is read from the header first, so that no memory goes to an image too large."""
    try:
        header = Image.open(io.BytesIO(data))
        check_size(*header.size, max_side, name)
        image = _decode(header, data, flags)
    except Image.DecompressionBombError:
        raise PerceptionError(f"{name} is outside the limit of {max_side}x{max_side} pixels") from None
    except (cv2.error, OSError, ValueError, SyntaxError, EOFError, RuntimeError):  # Each decoder has its own.
        image = None
    if image is None:
        raise PerceptionError(f"{name} is not a readable image")
    return image


def _decode(header: Image.Image, data: bytes, flags: int) -> np.ndarray | None:
    if header.format in ("HEIF", "AVIF"):
        return np.array(ImageOps.exif_transpose(header).convert("RGB"))
    if header.format == "PNG" and (header.mode, flags) in PLAIN_PNG and "exif" not in header.info:
        # Pillow takes a fifth less time than OpenCV over a 960x540 frame that OpenCV wrote. pyspng is no faster on
        # those, blocks other threads and passed half of the damaged files tried; imagecodecs is slower on them.
        header.verify()  # Decoding by itself checks no checksums.
        return np.array(Image.open(io.BytesIO(data)))
    return cv2.imdecode(np.frombuffer(data, np.uint8), flags)


def _read(path: Path, flags: int) -> np.ndarray:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise PerceptionError(f"{path} cannot be read: {error.strerror}") from None
    return decode_image(data, flags, path)


def read_color(path: Path, upright: bool = True) -> np.ndarray:
    """RGB, turned as its EXIF data says if `upright`."""
    flags = cv2.IMREAD_COLOR_RGB | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
    return _read(path, flags)


def read_depth(path: Path) -> np.ndarray:
    depth_mm = _read(path, cv2.IMREAD_UNCHANGED)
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
