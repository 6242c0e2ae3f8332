"""Labelled images of any supported format, read into one kind of sample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from rgbd_perception.datasets.formats import FORMATS, read_labels
from rgbd_perception.datasets.formats.files import files_in
from rgbd_perception.datasets.formats.labels import IGNORE, UNLABELLED, Box, Labels, Legend
from rgbd_perception.datasets.formats.masks import read_legend, read_mask
from rgbd_perception.datasets.formats.outlines import draw_outlines
from rgbd_perception.datasets.formats.truth import read_truth
from rgbd_perception.datasets.samples import FruitLabels, Sample
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.datasets.stems import StemLabels
from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.image_files import read_color, read_depth
from rgbd_perception.results import MATURITIES, RICE_CLASSES
from rgbd_perception.sources.folder import FolderSource

OUR_NAMES = {"_background_": "background", "__background__": "background"}
"""LabelMe's and torchvision's names for it."""
LABEL_SUFFIXES = (".json", ".xml", ".txt", ".csv", ".tfrecord")


class Dataset:
    """`needs` is the label that samples get: `fruit`, `labels` of `classes`, or `clean`, which also takes any boxes."""

    def __init__(self, source: DataSource, needs: str, classes: Sequence[str] = RICE_CLASSES) -> None:
        self.source, self._needs, self._classes = source, needs, list(classes)
        path = source.path
        for needed in (path, source.depth, source.stems):
            if needed and not needed.exists():
                raise PerceptionError(f"data set {needed} does not exist")
        self._stems = StemLabels(source.stems)
        self._folder: FolderSource | None = None
        labelled = read_labels(path, source.split, prefer_masks=needs == "labels")
        if labelled is None:
            labelled = self._read_frame_folder()
        elif needs == "fruit" and not source.empty and any(each.mask for each in labelled.values()):
            raise PerceptionError(f"{path} has masks, which do not tell one fruit from the next: export it as COCO")
        labelled = {p: each for p, each in labelled.items() if not any(map(p.match, source.exclude))}
        self._labels = {photo: Labels(size=each.size) if source.empty else each for photo, each in labelled.items()}
        self.photos = list(labelled)
        if not self.photos:
            raise PerceptionError(f"data set {path} holds no images")
        names = sorted({box.name for labels in self._labels.values() for box in labels.boxes} - {IGNORE})
        self._maturities = {name: self._meanings(name, MATURITIES) for name in names if needs == "fruit"}
        if needs == "labels":
            legend = self._labels[self.photos[0]].legend
            self._names = list(legend.names) if legend else ["background", *names]
            self._tabulate()

    def _read_frame_folder(self) -> dict[Path, Labels]:
        """Or a plain folder of photos."""
        path, needs = self.source.path, None if self.source.empty else self._needs
        if needs in ("fruit", "labels") and not any((path / name).exists() for name in ("color", "truth.jsonl")):
            found = [path] if path.is_file() else files_in(path, "*") + files_in(path, "*/*")
            if unread := [file for file in found if file.suffix.lower() in LABEL_SUFFIXES]:
                raise PerceptionError(
                    f"{path} has no labels that can be read, though it has {unread[0]}. The formats are "
                    f"{', '.join(FORMATS)}; docs/labels.md says which files each needs"
                )
        self._folder = FolderSource(path)
        photos = self._folder.photos
        if needs == "labels":
            legend = read_legend(path) or Legend(tuple(self._classes))
            return {photo: Labels(mask=path / "labels" / f"{photo.stem}.png", legend=legend) for photo in photos}
        truth = read_truth(path / "truth.jsonl") if (path / "truth.jsonl").is_file() else {}
        if needs != "fruit":
            return {photo: truth.get(photo.stem, Labels()) for photo in photos}
        if not truth:
            raise PerceptionError(f"{path} has no box labels: if it shows no fruit, mark it as `empty`")
        return {photo: truth.get(photo.stem, Labels(fault=f"{photo} has no box labels")) for photo in photos}

    def __len__(self) -> int:
        return len(self.photos)

    def _meanings(self, name: str, ours: Sequence[str]) -> np.ndarray:
        meanings = self.source.classes.get(name, [OUR_NAMES.get(name, name)])
        if not meanings or not set(meanings) <= set(ours):
            raise PerceptionError(
                f"{self.source.path} has the class '{name}': map it, under `classes`, to some of {', '.join(ours)}"
            )
        return np.isin(ours, meanings)

    def _tabulate(self) -> None:
        """`allowed` has a row for each class, then one for each partial label. The rest allow everything."""
        rows = np.eye(len(self._classes), dtype=bool).tolist()
        self._row_of = np.full(256, -1)
        self._row_of[UNLABELLED] = UNLABELLED
        for value, name in enumerate(self._names):
            meaning = self._meanings(name, self._classes).tolist()
            rows += [meaning] * (meaning not in rows)
            self._row_of[value] = rows.index(meaning)
        self.allowed = np.ones((256, len(self._classes)), bool)
        self.allowed[: len(rows)] = rows

    def __getitem__(self, index: int) -> Sample:
        photo = self.photos[index]
        labels = self._labels[photo]
        if labels.fault:
            raise PerceptionError(labels.fault)
        frame = self._frame(photo, labels)
        boxes = [self._in_pixels(photo, box, frame, labels.relative) for box in labels.boxes]
        if self._needs == "labels":
            return Sample(frame, labels=self._mask(photo, frame, labels, boxes))
        twin = self._companion(photo, "clean") if self._needs == "clean" else None
        fruit = FruitLabels(
            np.reshape([box.xyxy for box in boxes], (-1, 4)).astype(float),
            np.array([self._maturities.get(box.name, [True] * 3) for box in boxes], bool).reshape(-1, len(MATURITIES)),
            np.array([box.occluded for box in boxes], float),
            np.array([box.ignored for box in boxes], bool),
            np.array([box.ripeness for box in boxes], float),
            self._stems.of(photo, boxes, frame.camera),
        )
        owners = (
            None if frame.depth_m is not None else draw_outlines(boxes, range(1, len(boxes) + 1), frame.size, np.uint16)
        )
        return Sample(frame, fruit, clean=_same_size(twin, read_color(twin), frame) if twin else None, owners=owners)

    def _frame(self, photo: Path, labels: Labels) -> RgbdFrame:
        if not photo.is_file():
            raise PerceptionError(f"{self.source.path} lists {photo}, which does not exist")
        frame = self._folder.read(photo) if self._folder else RgbdFrame(read_color(photo), name=photo.stem)
        if labels.size not in (None, frame.size):  # Some tools show, and label, a photo without its EXIF rotation.
            frame = RgbdFrame(read_color(photo, upright=False), name=photo.stem)
            if labels.size != frame.size:
                raise PerceptionError(f"{photo} has the size {frame.size}, but was labelled at {labels.size}")
        depth = self.source.depth and self.source.depth / f"{photo.stem}.png"
        if depth and not depth.is_file():
            raise PerceptionError(f"{photo} has no depth image {depth}")
        return replace(frame, depth_m=_same_size(depth, read_depth(depth), frame)) if depth else frame

    def _in_pixels(self, photo: Path, box: Box, frame: RgbdFrame, relative: bool) -> Box:
        scale = np.array(frame.size if relative else (1, 1), np.float32)
        corners = np.reshape(box.xyxy, (2, 2)) * scale
        inside = np.clip(corners, 0, frame.size)
        if not (inside[1] > inside[0]).all():
            raise PerceptionError(f"{photo} has a box that is empty or outside it: {corners.ravel().round(1).tolist()}")
        return replace(box, xyxy=tuple(inside.ravel()), outlines=tuple(outline * scale for outline in box.outlines))

    def _companion(self, photo: Path, kind: str) -> Path | None:
        return self._folder.companion(photo, kind) if self._folder else None

    def _mask(self, photo: Path, frame: RgbdFrame, given: Labels, boxes: list[Box]) -> np.ndarray:
        if path := given.mask:
            if not path.is_file():
                raise PerceptionError(f"{photo} has no label image {path}")
            values = _same_size(path, read_mask(path, given.legend), frame)
            if (unnamed := values[self._row_of[values] < 0]).size:
                raise PerceptionError(f"{path} holds the value {unnamed[0]}, which names no class")
        elif all(box.outlines for box in boxes):
            numbers = [UNLABELLED if box.name == IGNORE else self._names.index(box.name) for box in boxes]
            values = draw_outlines(boxes, numbers, frame.size, np.uint8)
        else:
            raise PerceptionError(f"{photo} has a label that is not a polygon, and a segmenter needs outlines")
        labels = self._row_of.astype(np.uint8)[values]
        if self.source.green_is_straw and "straw" in self._classes:
            red, green, blue = frame.color.astype(np.int16).transpose(2, 0, 1)
            leafy, straw = (green > 50) & (green > blue + 15) & (green > red), self._classes.index("straw")
            labels[leafy & self.allowed[labels, straw] & (labels != UNLABELLED)] = straw
        return labels


def _same_size(path: Path, image: np.ndarray, frame: RgbdFrame) -> np.ndarray:
    if image.shape[:2] != frame.color.shape[:2]:
        raise PerceptionError(f"{path} is not the size of its colour image")
    return image
