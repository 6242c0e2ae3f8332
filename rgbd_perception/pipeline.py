"""From a frame to a result: highlight removal, segmentation and detection, then 3D targets."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterator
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
from rgbd_perception.results import Result, Tomatoes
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
        if settings.highlight_removal:
            self._hrgan = _load(settings.hrgan_weights, "hrgan")
            self._find_highlights = make_runner(stages.FindHighlights(self._hrgan), self.engine)
            self._clean_image = make_runner(stages.CleanImage(), self.engine)
        if "rice" in settings.crops:
            self._segmenter = _load(settings.segmenter_weights, "convnext_cmffm")
            self._segment = make_runner(stages.Segment(self._segmenter), self.engine)
        if "tomato" in settings.crops:
            self._detector = _load(settings.detector_weights, "rd_ssd")
            self._detect = make_runner(stages.Detect(self._detector), self.engine)
            self._priors = functools.lru_cache(8)(self._detector.priors)

    def warm_up(self, size: tuple[int, int] = (960, 540)) -> None:
        """Builds the engines now, so that the first frame of these proportions is as quick as the rest."""
        self.process(RgbdFrame(np.zeros((size[1], size[0], 3), np.uint8)))

    def process(self, frame: RgbdFrame, tracker: Tracker | None = None, clean: bool = False) -> Result:
        """Pass the same `tracker` with each frame of a sequence to get ids, smoothing and pick targets."""
        if max(frame.size) > MAX_ASPECT * min(frame.size):
            raise PerceptionError(f"an image of {frame.size[0]}x{frame.size[1]} is too thin to show a crop")
        stage_ms: dict[str, float] = {}
        correction: list[np.ndarray] = []
        tomatoes = targets = mask = spikes = clean_image = None
        sees_3d = frame.blindness is None
        if self._hrgan:
            with _timed(stage_ms, "highlights"):
                color = resize_color(frame.color, self._hrgan.config.size_for(*frame.size))
                correction = [self._find_highlights(color[None])]
        if clean:
            clean_image = self._clean_image(frame.color[None], *correction)[0] if correction else frame.color
        if self._segmenter:
            with _timed(stage_ms, "segment"):
                mask = _best_class(self._segment(*_inputs(frame, self._segmenter.config), *correction)[0], frame.size)
            with _timed(stage_ms, "spikes"):
                spikes = find_spikes(mask, frame) if sees_3d else None
        if self._detector:
            with _timed(stage_ms, "detect"):
                tomatoes = self._find_tomatoes(frame, correction)
            with _timed(stage_ms, "targets"):
                tomatoes = locate(tomatoes, frame) if sees_3d else tomatoes
                tomatoes = transformed(tracker.update(tomatoes, frame) if tracker else tomatoes, frame.pose)
                targets = pick_targets(tomatoes, self.settings.reach, self.settings.pick_maturity) if sees_3d else None
        return Result(tomatoes, targets, mask, spikes, clean_image, stage_ms)

    def _find_tomatoes(self, frame: RgbdFrame, correction: list[np.ndarray]) -> Tomatoes:
        assert self._detector is not None
        predictions = torch.from_numpy(self._detect(*_inputs(frame, self._detector.config), *correction)[0])
        size = self._detector.config.size_for(*frame.size)
        return decode(predictions, self._priors(*size), self.settings.min_score, size, frame.size)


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
