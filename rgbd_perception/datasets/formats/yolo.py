"""YOLO: a text file for each photo, with a row for each box, polygon or pose, in shares of the photo's sides."""

from __future__ import annotations

from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from rgbd_perception.datasets.formats import files, outlines
from rgbd_perception.datasets.formats.labels import Box, Labels
from rgbd_perception.errors import PerceptionError
from rgbd_perception.image_files import IMAGE_SUFFIXES, images_in
from rgbd_perception.yaml_files import read_yaml

INDEX_FILES = ("data.yaml", "data.yml", "dataset.yaml")
NAME_FILES = ("classes.txt", "obj.names", "labels/classes.txt", "_darknet.labels")
BOX_NUMBERS = 4
"""The centre's x and y, the width and the height."""
MIN_POLYGON_NUMBERS = 6
VISIBILITIES = (0, 1, 2)
"""What may follow a keypoint's x and y."""
MAX_CORNER_OBJECT = 0.5
"""As a share of the photo's sides."""


def read(path: Path, split: str) -> dict[Path, Labels] | None:
    if path.is_file():
        return _read_index(path, split) if path.suffix.lower() in (".yaml", ".yml") else None
    if index := next((path / name for name in INDEX_FILES if (path / name).is_file()), None):
        return _read_index(index, split)
    photos = _photos_in(path, split)
    if not any(_label_file(photo).is_file() for photo in photos):
        return None
    # A split's own folder, such as valid/ or images/val/, has the class names above it.
    for folder in (path, *path.resolve().parents[:2]):
        for file in (folder / name for name in (*INDEX_FILES, *NAME_FILES) if (folder / name).is_file()):
            about = read_yaml(file) if file.name in INDEX_FILES else {"names": files.read_names(file)}
            return _read_photos(photos, about)
    return None


def _photos_in(folder: Path, split: str) -> list[Path]:
    if (folder / "images").is_dir():
        return files.photos_under(files.split_folder(folder / "images", split))
    if parts := sorted(folder.glob("obj_*_data")):  # CVAT calls a task's only part obj_train_data, whatever it is for.
        return files.photos_under(parts[0] if len(parts) == 1 else files.of_split(parts, split))
    return images_in(folder)


def _read_index(path: Path, split: str) -> dict[Path, Labels]:
    index = read_yaml(path)
    if not isinstance(index, dict) or "names" not in index:
        raise PerceptionError(f"{path} is not a YOLO data.yaml: it has no class `names`")
    splits = {files.usual_split_name(str(key)): value for key, value in index.items()}
    entries = index.get(split) or splits.get(files.usual_split_name(split))
    if not entries:
        raise PerceptionError(f"{path} names no `{split}` images")
    photos = []
    for entry in entries if isinstance(entries, list) else [entries]:
        place = _find_entry(path, str(index.get("path") or ""), str(entry))
        if place.is_dir():
            photos += files.photos_under(place)
        elif place.suffix.lower() in IMAGE_SUFFIXES:
            photos.append(place)
        else:
            photos += [files.find_photo(line, [place.parent]) or Path(line) for line in files.read_lines(place) if line]
    if photos and not any(_label_file(photo).is_file() for photo in photos):
        raise PerceptionError(f"no photo has a YOLO label file, such as {_label_file(photos[0])}")
    return _read_photos(photos, index)


def _find_entry(index: Path, root: str, entry: str) -> Path:
    """Roboflow writes ../train/images for a folder beside the file, and others the paths of another computer."""
    parts = PureWindowsPath(entry).parts
    # At least two parts stay, so that val/images never becomes another split's images/.
    tails = [index.parent.joinpath(*parts[start:]) for start in range(max(1, len(parts) - 1))]
    places = [index.parent / root / entry, index.parent / entry.removeprefix("../"), *tails]
    for place in places:
        if place.exists():
            return place
    raise PerceptionError(f"{index} names {entry}, which does not exist")


def _label_file(photo: Path) -> Path:
    """Under labels/ where the photo is under images/, or else beside the photo."""
    head, images, tail = f"/{photo.as_posix()}".rpartition("/images/")
    mirrored, beside = Path(f"{head}/labels/{tail}"[1:]).with_suffix(".txt"), photo.with_suffix(".txt")
    return mirrored if images and (mirrored.is_file() or not beside.is_file()) else beside


def _read_photos(photos: list[Path], index: dict[str, Any]) -> dict[Path, Labels]:
    """As in YOLO, a photo without a label file shows no fruit."""
    numbered = index["names"].items() if isinstance(index["names"], dict) else enumerate(index["names"])
    names = {files.whole(number): str(name) for number, name in numbered}
    keypoint_numbers = int(np.prod([files.whole(each) for each in index.get("kpt_shape") or [0]]))
    return {photo: files.labels_or_fault(_label_file(photo), _read_file, names, keypoint_numbers) for photo in photos}


def _read_file(file: Path, names: dict[int, str], keypoint_numbers: int) -> Labels:
    boxes = []
    for line in filter(None, files.read_lines(file) if file.is_file() else []):
        number, *numbers = map(float, line.split())
        if number not in names:
            raise ValueError(f"the class number {number:g} has no name")
        boxes.append(_box(names[int(number)], numbers, keypoint_numbers))
    return Labels(boxes, relative=True)


def _box(name: str, numbers: list[float], keypoint_numbers: int) -> Box:
    """A box may be followed by its keypoints, and by a confidence or a track's id."""
    after_box = numbers[BOX_NUMBERS:]
    if len(numbers) >= BOX_NUMBERS and len(after_box) in (0, 1, keypoint_numbers, keypoint_numbers + 1):
        centre, size = outlines.points(numbers[:BOX_NUMBERS])
        return Box(name, (*(centre - size / 2).tolist(), *(centre + size / 2).tolist()))
    if keypoint_numbers:
        raise ValueError(f"a row has {len(numbers) + 1} numbers, which does not fit `kpt_shape`")
    if after_box and len(after_box) % 3 == 0 and all(each in VISIBILITIES for each in after_box[2::3]):
        if len(numbers) % 2 or 2 in after_box[2::3]:  # No polygon has an odd count, or a point that far outside.
            return _box(name, numbers, len(after_box))
        if not _may_be_polygon(numbers):
            raise ValueError("its rows look like poses: name a data.yaml that has their `kpt_shape`")
    if len(numbers) % 2 or len(numbers) < MIN_POLYGON_NUMBERS:
        raise ValueError(f"a row has {len(numbers) + 1} numbers, which is neither a box nor a polygon")
    polygon = outlines.points(numbers)
    return Box(name, outlines.bounds([polygon]), outlines=(polygon,))


def _may_be_polygon(numbers: list[float]) -> bool:
    """Whether points that lie on the photo's edges are near the others, as those of one object in a corner are."""
    return bool((np.ptp(outlines.points(numbers), axis=0) < MAX_CORNER_OBJECT).all())
