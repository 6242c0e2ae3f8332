"""What the formats share: finding photos and splits, and reading values however a tool spelt them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

from rgbd_perception.datasets.formats.labels import Labels
from rgbd_perception.errors import PerceptionError
from rgbd_perception.image_files import images_in

SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= {"val": "val", "valid": "val", "validation": "val"}
FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": None, "none": None}
FLAGS["unspecified"] = None  # Pascal VOC's word.


@contextmanager
def parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, SyntaxError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise PerceptionError(f"the labels in {path} cannot be read: {cause}") from None


def labels_or_fault(file: Path, read: Callable[..., Labels], *arguments: Any) -> Labels:
    """`read(file, *arguments)`, for formats with a file for each photo: a bad one must not hide the others."""
    try:
        with parsing(file):
            return read(file, *arguments)
    except PerceptionError as error:
        return Labels(fault=str(error))


def flag(value: Any) -> bool | None:
    """From true, 1, "0", "False" and the like. None if it is not given."""
    word = str(value).strip().lower().removesuffix(".0")
    if word not in FLAGS:
        raise ValueError(f"{value!r} is neither true nor false")
    return FLAGS[word]


def whole(value: Any) -> int:
    """From 3, 3.0 or "3"."""
    if not float(value).is_integer():
        raise ValueError(f"{value!r} is not a whole number")
    return int(float(value))


def image_size(width: Any, height: Any) -> tuple[int, int] | None:
    """None if the tool wrote nothing, or zeros."""
    size = whole(width or 0), whole(height or 0)
    return size if all(size) else None


def read_lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text("utf-8-sig").strip().splitlines()]


def read_names(path: Path) -> list[str]:
    """Class names, a line each."""
    with parsing(path):
        names = read_lines(path)
        if not names or not all(names):
            raise ValueError("it must have a class name on every line, because the lines give the classes' numbers")
    return names


def files_in(folder: Path, pattern: str) -> list[Path]:
    """Without the hidden twins that macOS leaves on removable drives."""
    return sorted(path for path in folder.glob(pattern) if path.is_file() and not path.name.startswith("."))


def _subfolders(folder: Path) -> list[Path]:
    found = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in found if path.is_dir() and not path.name.startswith((".", "__MACOSX")))


def photos_under(folder: Path) -> list[Path]:
    """In its subfolders too."""
    return [*images_in(folder), *(photo for inner in _subfolders(folder) for photo in photos_under(inner))]


def first_folder(parent: Path, *names: str) -> Path | None:
    return next((parent / name for name in names if (parent / name).is_dir()), None)


def find_photo(name: str, folders: Sequence[Path]) -> Path | None:
    """Tools write names with backslashes, or with folders that only their own server had."""
    parts = PureWindowsPath(name).parts
    tries = (folder.joinpath(*parts[start:]) for start in range(len(parts)) for folder in folders)
    return next((path for path in tries if path.is_file()), None)


def usual_split_name(name: str) -> str:
    return SPLIT_NAMES.get(name.lower(), name)


def split_in(name: str) -> str | None:
    """The split that a name such as valid, obj_Train_data or instances_val2017 speaks of."""
    return next((SPLIT_NAMES[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_NAMES), None)


def of_split(parts: Iterable[Path], split: str) -> Path:
    """The one of these files or folders that holds the split. A lone one that names no split holds them all."""
    parts = list(parts)
    chosen = [part for part in parts if split in (part.stem, part.stem.removeprefix("instances_"))]
    chosen = chosen or [part for part in parts if split_in(part.stem) == usual_split_name(split)]
    if not chosen and len(parts) == 1 and not split_in(parts[0].stem):
        return parts[0]
    if len(chosen) != 1:
        names = ", ".join(part.name for part in parts)
        raise PerceptionError(
            f"{parts[0].parent} has no one `{split}` part: choose from {names}, by `split` or by path"
        )
    return chosen[0]


def split_folder(folder: Path, split: str) -> Path:
    """The split's subfolder, or the folder itself if it is not divided so."""
    parts = [inner for inner in _subfolders(folder) if inner.name.lower() in SPLIT_NAMES or inner.name == split]
    return of_split(parts, split) if parts and not images_in(folder) else folder
