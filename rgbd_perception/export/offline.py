"""Runs the pipeline over a recording, with reading, processing and writing side by side."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from rgbd_perception.engines.inference import EngineError
from rgbd_perception.errors import PerceptionError
from rgbd_perception.export.result_folder import ResultFolder
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.pipeline import Pipeline
from rgbd_perception.targets.track import Tracker

log = logging.getLogger(__name__)


def _read_ahead(recording: Iterable[RgbdFrame]) -> Iterator[RgbdFrame]:
    frames = iter(recording)
    with ThreadPoolExecutor(1) as reader:
        coming = [reader.submit(next, frames, None) for _ in range(2)]
        while frame := coming.pop(0).result():
            coming.append(reader.submit(next, frames, None))
            yield frame


def process_recording(
    recording: Iterable[RgbdFrame], pipeline: Pipeline, tracker: Tracker | None, folder: ResultFolder
) -> Iterator[bool]:
    """Yields after each frame, whether it gave a result. A frame that the pipeline refuses costs only itself."""
    for frame in _read_ahead(recording):
        try:
            result = pipeline.process(frame, tracker, clean="clean" in folder.extras)
        except EngineError:
            raise
        except PerceptionError as error:
            log.warning("skipped: %s: %s", frame.name, error)
            yield False
        else:
            folder.add(frame, result)
            yield True
