"""Runs the pipeline over a recording, with reading, processing and writing side by side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from rgbd_perception.export.result_folder import ResultFolder
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.pipeline import Pipeline
from rgbd_perception.targets.track import Tracker


def _read_ahead(recording: Iterable[RgbdFrame]) -> Iterator[RgbdFrame]:
    frames = iter(recording)
    with ThreadPoolExecutor(1) as reader:
        coming = [reader.submit(next, frames, None) for _ in range(2)]
        while frame := coming.pop(0).result():
            coming.append(reader.submit(next, frames, None))
            yield frame


def process_recording(
    recording: Iterable[RgbdFrame], pipeline: Pipeline, tracker: Tracker | None, folder: ResultFolder
) -> Iterator[None]:
    """Yields after each frame."""
    for frame in _read_ahead(recording):
        folder.add(frame, pipeline.process(frame, tracker, clean="clean" in folder.extras))
        yield
