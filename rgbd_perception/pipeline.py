"""From a frame to a result: highlight removal, segmentation and detection, then 3D targets."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from rgbd_perception.engines import make_runner, resolve_engine, stages
from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame, resize_color, resize_nearest
from rgbd_perception.networks.boxes import decode
from rgbd_perception.networks.checkpoint import NetworkName, load_checkpoint
from rgbd_perception.networks.common import NetworkConfig
from rgbd_perception.resources import shipped_weights
from rgbd_perception.results import Result, Spikes, Tomatoes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.targets.locate import locate
from rgbd_perception.targets.pick import pick_targets, transformed
from rgbd_perception.targets.spikes import find_spikes
from rgbd_perception.targets.track import Tracker

MAX_ASPECT = 50
"""A thinner strip than this would stretch a network's input out of all proportion to its pixels."""


def _load(path: str, network: NetworkName) -> Any:
    return load_checkpoint(Path(path).expanduser() if path else shipped_weights(network), network)


@contextmanager
def _timed(stage_ms: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    stage_ms[stage] = 1000 * (time.perf_counter() - start)


class Pipeline:
    """`settings` may be replaced between frames, to change `min_score`, `reach` or `pick_maturity`."""

    def __init__(self, settings: PipelineSettings | None = None) -> None:
        self.settings = settings = settings or PipelineSettings()
        self.engine = resolve_engine(settings.engine)
        self._hrgan = self._segmenter = self._detector = None
        # Rice and tomatoes run side by side, each on its share of the cores. That is faster than taking turns on all of
        # them, because small layers and the work around the networks cannot be split.
        self._beside = ThreadPoolExecutor(1)
        cores = len(os.sched_getaffinity(0))
        share = max(1, cores // len(set(settings.crops.split(","))))
        if settings.highlight_removal:
            self._hrgan = _load(settings.hrgan_weights, "hrgan")
            self._find_highlights = make_runner(stages.FindHighlights(self._hrgan), self.engine, cores)
            self._clean_image = make_runner(stages.CleanImage(), self.engine, cores)
        if "rice" in settings.crops:
            self._segmenter = _load(settings.segmenter_weights, "convnext_cmffm")
            self._segment = make_runner(stages.Segment(self._segmenter), self.engine, share)
        if "tomato" in settings.crops:
            self._detector = _load(settings.detector_weights, "rd_ssd")
            self._detect = make_runner(stages.Detect(self._detector), self.engine, share)
            self._priors = functools.lru_cache(8)(self._detector.priors)

    def warm_up(self, size: tuple[int, int] = (960, 540)) -> None:
        """Builds the engines now, so that the first frame of these proportions is as quick as the rest."""
        self.process(RgbdFrame(np.zeros((size[1], size[0], 3), np.uint8)))

    def process(self, frame: RgbdFrame, tracker: Tracker | None = None, clean: bool = False) -> Result:
        """Pass the same `tracker` with each frame of a sequence to get ids, smoothing and pick targets."""
        start = time.perf_counter()
        if max(frame.size) > MAX_ASPECT * min(frame.size):
            raise PerceptionError(f"an image of {frame.size[0]}x{frame.size[1]} is too thin to show a crop")
        stage_ms: dict[str, float] = {}
        correction: list[np.ndarray] = []
        if self._hrgan:
            with _timed(stage_ms, "highlights"):
                color = resize_color(frame.color, self._hrgan.config.size_for(*frame.size))
                correction = [self._find_highlights(color[None])]
        rice = self._beside.submit(self._find_rice, frame, correction, stage_ms)
        try:
            tomatoes, targets = self._find_tomatoes(frame, correction, tracker, stage_ms)
        finally:
            mask, spikes = rice.result()
        clean_image = None
        if clean:
            clean_image = self._clean_image(frame.color[None], *correction)[0] if correction else frame.color
        stage_ms["total"] = 1000 * (time.perf_counter() - start)
        return Result(tomatoes, targets, mask, spikes, clean_image, stage_ms)

    def _find_rice(
        self, frame: RgbdFrame, correction: list[np.ndarray], stage_ms: dict[str, float]
    ) -> tuple[np.ndarray | None, Spikes | None]:
        if not self._segmenter:
            return None, None
        with _timed(stage_ms, "segment"):
            mask = _best_class(self._segment(*_inputs(frame, self._segmenter.config), *correction)[0], frame.size)
        with _timed(stage_ms, "spikes"):
            return mask, None if frame.blindness else find_spikes(mask, frame)

    def _find_tomatoes(
        self, frame: RgbdFrame, correction: list[np.ndarray], tracker: Tracker | None, stage_ms: dict[str, float]
    ) -> tuple[Tomatoes | None, Tomatoes | None]:
        if not self._detector:
            return None, None
        settings, size = self.settings, self._detector.config.size_for(*frame.size)
        with _timed(stage_ms, "detect"):
            predictions = torch.from_numpy(self._detect(*_inputs(frame, self._detector.config), *correction)[0])
            tomatoes = decode(predictions, self._priors(*size), settings.min_score, size, frame.size)
        with _timed(stage_ms, "targets"):
            tomatoes = tomatoes if frame.blindness else locate(tomatoes, frame)
            tomatoes = transformed(tracker.update(tomatoes, frame) if tracker else tomatoes, frame.pose)
            return tomatoes, None if frame.blindness else pick_targets(tomatoes, settings.reach, settings.pick_maturity)


def _inputs(frame: RgbdFrame, config: NetworkConfig) -> tuple[np.ndarray, np.ndarray]:
    size = config.size_for(*frame.size)
    depth_m = np.zeros(size[::-1], np.float32) if frame.depth_m is None else resize_nearest(frame.depth_m, size)
    return resize_color(frame.color, size)[None], depth_m[None, None]


def _best_class(scores: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The argmax of (classes, H, W) at `size`. Plane by plane in OpenCV, it is ten times as fast as NumPy's."""
    best = cv2.resize(scores[0], size)
    mask = np.zeros_like(best)
    for index in range(1, len(scores)):
        plane = cv2.resize(scores[index], size)
        mask = cv2.max(mask, cv2.compare(plane, best, cv2.CMP_GT) & np.uint8(index))
        best = cv2.max(best, plane)
    return mask
