"""Labelled images of any supported format, read into one kind of sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import BACKGROUND, MATURITIES, RICE_CLASSES, STRAW
from rgbd_perception.sources.folder import FolderSource
from rgbd_perception.sources.image_files import read_color, read_labels
from rgbd_perception.training.box_files import Box, read_coco, read_truth, read_voc, read_yolo
from rgbd_perception.training.recipe import DataSource

UNLABELLED = 255


@dataclass(frozen=True)
class FruitLabels:
    boxes_xyxy: np.ndarray
    maturities: np.ndarray
    """(N, 3): which maturities each fruit may have. A partial label allows several."""
    occluded: np.ndarray
    """1, 0, or NaN for unknown."""
    ignored: np.ndarray


@dataclass(frozen=True)
class Sample:
    frame: RgbdFrame
    fruit: FruitLabels | None = None
    allowed: np.ndarray | None = None
    """For each pixel, a bit for each of RICE_CLASSES that it may be."""
    clean: np.ndarray | None = None


class Dataset:
    """`needs` is the label that samples get: `fruit`, `allowed`, or `clean`, which also takes any boxes."""

    def __init__(self, source: DataSource, needs: str) -> None:
        self.source, self._needs = source, needs
        self._folder: FolderSource | None = None
        path = source.path
        if not path.exists():
            raise PerceptionError(f"data set {path} does not exist")
        try:
            boxes = self._read_boxes(path)
        except (LookupError, TypeError, ValueError, SyntaxError) as error:
            raise PerceptionError(f"the labels of {path} cannot be read ({type(error).__name__}: {error})") from None
        self.photos = self._folder.photos if self._folder else list(boxes)
        self._boxes = {photo: [] for photo in self.photos} if source.empty else boxes
        if not self.photos:
            raise PerceptionError(f"data set {path} holds no images")
        if needs == "fruit":
            if unlabelled := [photo for photo in self.photos if photo not in self._boxes]:
                raise PerceptionError(f"{unlabelled[0]} has no box labels")
            names = {box.name for boxes in self._boxes.values() for box in boxes}
            self._maturities = {name: self._meanings(name, MATURITIES) for name in names}
        if needs == "allowed" and not source.empty:
            self._allowed_by_label = self._read_label_meanings()

    def __len__(self) -> int:
        return len(self.photos)

    def _read_boxes(self, path: Path) -> dict[Path, list[Box]]:
        if path.suffix == ".json":
            return read_coco(path)
        if path.suffix in (".yaml", ".yml"):
            return read_yolo(path)
        if (path / "Annotations").is_dir():
            return read_voc(path)
        self._folder = FolderSource(path)
        truth = read_truth(path / "truth.jsonl") if (path / "truth.jsonl").is_file() else {}
        return {photo: truth[photo.stem] for photo in self._folder.photos if photo.stem in truth}

    def _meanings(self, name: str, ours: Sequence[str]) -> np.ndarray:
        meanings = self.source.classes.get(name, [name])
        if not meanings or not set(meanings) <= set(ours):
            raise PerceptionError(
                f"{self.source.path} has the class '{name}': map it, under `classes`, to some of {', '.join(ours)}"
            )
        return np.isin(ours, meanings)

    def _read_label_meanings(self) -> np.ndarray:
        """classes.txt, in the folder or above it, names the label values from 0 up."""
        folder = self.source.path
        files = [file for file in (folder / "classes.txt", folder.parent / "classes.txt") if file.is_file()]
        names = files[0].read_text("utf-8-sig").strip().splitlines() if files else RICE_CLASSES
        bits = 1 << np.arange(len(RICE_CLASSES))
        table = np.zeros(256, np.uint8)
        table[: len(names)] = [bits @ self._meanings(name.strip(), RICE_CLASSES) for name in names]
        table[UNLABELLED] = bits.sum()
        return table

    def __getitem__(self, index: int) -> Sample:
        photo = self.photos[index]
        frame = self._folder.read(photo) if self._folder else RgbdFrame(read_color(photo), name=photo.stem)
        if self._needs == "allowed":
            return Sample(frame, allowed=self._allowed(photo, frame))
        twin = self._companion(photo, "clean") if self._needs == "clean" else None
        clean = _same_size(twin, read_color(twin), frame) if twin else None
        return Sample(frame, self._fruit(self._boxes.get(photo, []), frame), clean=clean)

    def _companion(self, photo: Path, kind: str) -> Path | None:
        return self._folder.companion(photo, kind) if self._folder else None

    def _allowed(self, photo: Path, frame: RgbdFrame) -> np.ndarray:
        if self.source.empty:
            return np.ones(frame.color.shape[:2], np.uint8)
        path = self._companion(photo, "labels")
        if path is None:
            raise PerceptionError(f"{photo} has no label image labels/{photo.stem}.png")
        labels = _same_size(path, read_labels(path), frame)
        allowed = self._allowed_by_label[labels]
        if not allowed.all():
            raise PerceptionError(f"{path} holds the value {labels[allowed == 0][0]}, which names no class")
        if self.source.green_is_straw:
            red, green, blue = frame.color.astype(np.int16).transpose(2, 0, 1)
            leafy = (green > 50) & (green > blue + 15) & (green > red)
            allowed[leafy & (allowed == 1 << BACKGROUND | 1 << STRAW)] = 1 << STRAW
        return allowed

    def _fruit(self, boxes: list[Box], frame: RgbdFrame) -> FruitLabels:
        corners = [np.multiply(box.xyxy, 2 * frame.size if box.relative else 1.0) for box in boxes]
        known = self._maturities if self._needs == "fruit" else {}
        return FruitLabels(
            np.reshape(corners, (-1, 4)),
            np.array([known.get(box.name, [True] * 3) for box in boxes], bool).reshape(-1, len(MATURITIES)),
            np.array([box.occluded for box in boxes], float),
            np.array([box.ignored for box in boxes], bool),
        )


def _same_size(path: Path, image: np.ndarray, frame: RgbdFrame) -> np.ndarray:
    if image.shape[:2] != frame.color.shape[:2]:
        raise PerceptionError(f"{path} is not the size of its colour image")
    return image
