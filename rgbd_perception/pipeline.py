"""From a frame to a result: highlight removal, segmentation and detection, then 3D targets."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from rgbd_perception.engines import make_engine
from rgbd_perception.engines.inference import Inference, Networks
from rgbd_perception.engines.route import timed
from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.networks.cards import Checkpoint, NetworkName
from rgbd_perception.networks.outputs import declared_outputs, to_clean, to_tomatoes
from rgbd_perception.resources import weights_path
from rgbd_perception.results import RICE_CLASSES, Canopy, Result, Spikes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.targets.canopy import CanopyGrid
from rgbd_perception.targets.find import find_targets
from rgbd_perception.targets.spikes import find_spikes
from rgbd_perception.targets.track import Tracker

MAX_ASPECT = 50
"""A thinner strip than this would stretch a network's input out of all proportion to its pixels."""


def open_networks(settings: PipelineSettings) -> Networks:
    def load(wanted: bool, name: str, network: NetworkName) -> Checkpoint | None:
        return Checkpoint.open(weights_path(name, network), network) if wanted else None

    return Networks(
        load(settings.highlight_removal, settings.hrgan_weights, "hrgan"),
        load("rice" in settings.crops, settings.segmenter_weights, "convnext_cmffm"),
        load("tomato" in settings.crops, settings.detector_weights, "rd_ssd"),
    )


class Pipeline:
    """One thread at a time may use it.

    `settings` may be replaced between frames, to change `min_score` and the rules of what is offered.
    Setting the event `build_apart` ends the child process that builds engines, if one is at work.
    """

    def __init__(self, settings: PipelineSettings | None = None, build_apart: threading.Event | None = None) -> None:
        self.settings = settings = settings or PipelineSettings()
        self._networks = networks = open_networks(settings)
        if networks.segmenter and (classes := tuple(networks.segmenter.card.config["classes"])) != RICE_CLASSES:
            raise PerceptionError(
                f"the segmenter {settings.segmenter_weights} has the classes {', '.join(classes)}, "
                f"where {', '.join(RICE_CLASSES)} are needed"
            )
        self._engine = make_engine(settings.engine, networks, build_apart, settings.detail)
        self._beside = ThreadPoolExecutor(1)

    @property
    def engine(self) -> str:
        return self._engine.name

    def warm_up(self, size: tuple[int, int] = (960, 540)) -> None:
        """Builds the engines now, so that the first frame of these proportions is as quick as the rest."""
        self._engine.prepare(size)
        self.process(RgbdFrame(np.zeros((size[1], size[0], 3), np.uint8)))

    def process(self, frame: RgbdFrame, tracker: Tracker | None = None, clean: bool = False) -> Result:
        """Pass the same `tracker` with each frame of a sequence to get ids, smoothing and pick targets."""
        start = time.perf_counter()
        if max(frame.size) > MAX_ASPECT * min(frame.size):
            raise PerceptionError(f"an image of {frame.size[0]}x{frame.size[1]} is too thin to show a crop")
        seen = self._engine.infer(frame)
        stage_ms = seen.stage_ms
        rice = (
            self._beside.submit(self._find_rice, frame, seen, tracker, stage_ms) if self._networks.segmenter else None
        )
        try:
            result = self._find_tomatoes(frame, seen, tracker, stage_ms)
        finally:
            mask, spikes, canopy = rice.result() if rice else (None, None, None)
        clean_image = None
        if clean:
            clean_image = frame.color if seen.correction is None else to_clean(frame.color, seen.correction)
        stage_ms["total"] = 1000 * (time.perf_counter() - start)
        return replace(result, rice_mask=mask, spikes=spikes, canopy=canopy, clean=clean_image, stage_ms=stage_ms)

    def _find_rice(
        self, frame: RgbdFrame, seen: Inference, tracker: Tracker | None, stage_ms: dict[str, float]
    ) -> tuple[np.ndarray, Spikes | None, Canopy | None]:
        mask = seen.mask()
        with timed(stage_ms, "spikes"):
            cell_m = self.settings.canopy_cell
            grid = tracker.canopy_grid(cell_m) if tracker else CanopyGrid(cell_m)
            return mask, None if frame.blindness else find_spikes(mask, frame), grid.update(mask, frame)

    def _find_tomatoes(
        self, frame: RgbdFrame, seen: Inference, tracker: Tracker | None, stage_ms: dict[str, float]
    ) -> Result:
        detector, settings = self._networks.detector, self.settings
        if not detector:
            return Result()
        predictions = seen.predictions()
        with timed(stage_ms, "boxes"):
            boxes = to_tomatoes(predictions, settings.min_score, frame.size, declared_outputs(detector.card))
        with timed(stage_ms, "targets"):
            return find_targets(boxes, frame, tracker, settings)
