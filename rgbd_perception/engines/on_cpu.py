"""The route on the CPU, where OpenCV resizes faster than any graph."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import cv2
import numpy as np

from rgbd_perception.engines.backends import Run
from rgbd_perception.engines.inference import Inference, Size
from rgbd_perception.engines.route import Route
from rgbd_perception.engines.runner import Runner
from rgbd_perception.frame import RgbdFrame, resize_color, resize_nearest
from rgbd_perception.networks.outputs import to_clean, to_mask


@lru_cache(4)
def _depth_pixels(frame_size: Size, size: Size, stride: int) -> np.ndarray:
    """Flat indices of the pixels that `resize_nearest` and then thinning would keep. Taking them is 3 times as fast."""
    columns, rows = (
        resize_nearest(np.arange(length, dtype=np.int32)[None], (resized, 1))[0, ::stride].astype(np.intp)
        for length, resized in zip(frame_size, size, strict=True)
    )
    return (rows[:, None] * frame_size[0] + columns)[None, None]


class _Images:
    """`route.Images` in NumPy."""

    def __init__(self, frame: RgbdFrame, other_core: Executor) -> None:
        self._frame, self._other_core = frame, other_core

    def color(self, size: Size) -> np.ndarray:
        return resize_color(self._frame.color, size)[None]

    def depth(self, size: Size, stride: int) -> np.ndarray:
        pixels = _depth_pixels(self._frame.size, size, stride)
        return np.zeros(pixels.shape, np.float32) if self._frame.depth_m is None else self._frame.depth_m.take(pixels)

    def cells(self, color: np.ndarray, side_px: int) -> np.ndarray:
        return resize_color(color[0], (color.shape[2] // side_px, color.shape[1] // side_px))[None]

    def corrected(self, color: np.ndarray, correction: np.ndarray | None, gains: Any = None) -> np.ndarray:
        image = color[0] if correction is None else to_clean(color[0], correction)
        return (image if gains is None else cv2.transform(image, np.diag(gains[0])))[None]

    def mask(self, scores: np.ndarray) -> np.ndarray:
        return to_mask(scores[0], self._frame.size)

    def constant(self, array: np.ndarray) -> np.ndarray:
        return array

    def beside(self, work: Callable[[], Any]) -> Callable[[], Any]:
        return self._other_core.submit(work).result


class OnCpu:
    def __init__(self, route: Route, backends: Sequence[str], stopping: threading.Event | None = None) -> None:
        cv2.setNumThreads(1)  # Its idle workers spin, on the cores that the networks need.
        # Stages run side by side, each on its share of the cores. That is faster than taking turns on all of them,
        # because small layers and the work around the networks cannot be split.
        cores = len(os.sched_getaffinity(0))
        last = [stage for stage in ("segment", "detect") if stage in route.steps]

        def threads(stage: str) -> int:
            return cores if [stage] == last else max(1, cores // 2)

        self._route, self._runner = route, Runner(route, backends, "cpu", threads, stopping)
        self._other_core = ThreadPoolExecutor(1)
        self._without_depth: dict[tuple[int, ...], np.ndarray] = {}

    @property
    def name(self) -> str:
        return self._runner.name

    def prepare(self, size: Size) -> None:
        self._runner.prepare(size)

    def _run(self, stage: Run, *inputs: np.ndarray) -> np.ndarray:
        with self._runner.running():
            return stage(*inputs)

    def _read_no_depth(self, read_depth: Run, zeros: np.ndarray) -> np.ndarray:
        """The depth branch says the same of every frame without depth, so it is asked once for a size."""
        if zeros.shape not in self._without_depth:
            self._without_depth = {zeros.shape: read_depth(zeros).copy()}
        return self._without_depth[zeros.shape]

    def infer(self, frame: RgbdFrame) -> Inference:
        if not self._runner.built:
            self.prepare(frame.size)
        stages = {name: partial(self._run, run) for name, run in self._runner.stages_for(frame.size).items()}
        if frame.depth_m is None and "read_depth" in stages:
            stages["read_depth"] = partial(self._read_no_depth, stages["read_depth"])
        seen = self._route.run(_Images(frame, self._other_core), frame.size, stages)
        return seen if seen.correction is None else seen._replace(correction=seen.correction.copy())
