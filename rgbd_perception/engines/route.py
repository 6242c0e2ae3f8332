"""A frame's way through the networks, on any device.

    colour ── find_highlights ─┬─ correction ── segment ── mask
    colour ── read_light ──────┴─ correction and gains ─┬─ detect ── predictions
    depth ─── read_depth ───────────────────────────────┘

The names are those of `stages.STAGES`. The segmenter reads depth too.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from rgbd_perception.engines.inference import Inference, Networks, Size
from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks.cards import LIGHT_CELL_PX, Checkpoint
from rgbd_perception.networks.priors import make_priors

KEPT_PRIORS = 4
"""For how many input sizes the detector's priors are remembered."""


class Images(Protocol):
    """One frame on a device, and the work between the stages. It gives what that device's stages take."""

    def color(self, size: Size) -> Any: ...

    def depth(self, size: Size, stride: int) -> Any:
        """Every `stride`-th pixel of the depth image at that size."""

    def cells(self, color: Any, side_px: int) -> Any:
        """The mean colour of each square of that side."""

    def corrected(self, color: Any, correction: Any | None, gains: Any | None = None) -> Any:
        """Without its highlights, and then with a gain on each channel."""

    def mask(self, scores: Any) -> Any: ...

    def constant(self, array: np.ndarray) -> Any:
        """The same array on each frame of this size."""

    def beside(self, work: Callable[[], Any]) -> Callable[[], Any]:
        """Starts the work, on another core if the device gains by that. Gives a function that waits for its result."""


@contextmanager
def timed(stage_ms: dict[str, float], name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    stage_ms[name] = 1000 * (time.perf_counter() - start)


def prior_shares(detector: Checkpoint, size: Size) -> np.ndarray:
    """The priors of both branches as (1, 4, priors), in shares of the image."""
    config = detector.card.config
    shares = make_priors(*size, config["strides"], config["prior_sizes"]) / np.array(2 * size, np.float32)
    return np.ascontiguousarray(np.tile(shares.T, 2)[None])


@dataclass(frozen=True)
class Step:
    """A stage, with the checkpoint that it comes from."""

    checkpoint: Checkpoint
    detail: float = 1.0

    def size_for(self, frame_size: Size) -> Size:
        return self.checkpoint.inputs.size_for(*frame_size, self.detail)


class Route:
    def __init__(self, networks: Networks, detail: float = 1.0) -> None:
        hrgan, segmenter, detector = networks
        self.steps: dict[str, Step] = {}
        """The stages that a frame passes, by name. The slowest to build come first."""
        if detector:
            if detail != 1 and not detector.inputs.keep_aspect:
                raise PerceptionError(f"detail must be 1, as the detector {detector.path} has a fixed input size")
            self.steps["detect"] = self.steps["read_depth"] = Step(detector, detail)
            if detector.card.config.get("color_constancy"):
                self.steps["read_light"] = Step(detector, detail)
            self._priors = functools.lru_cache(KEPT_PRIORS)(functools.partial(prior_shares, detector))
        if segmenter:
            self.steps["segment"] = Step(segmenter)
        if hrgan:
            self.steps["find_highlights"] = Step(hrgan)

    def run(self, images: Images, frame_size: Size, stages: Mapping[str, Callable[..., Any]]) -> Inference:
        stage_ms: dict[str, float] = {}

        def color_for(stage: str) -> Any:
            return images.color(self.steps[stage].size_for(frame_size))

        def depth_for(stage: str) -> Any:
            step = self.steps[stage]
            return images.depth(step.size_for(frame_size), step.checkpoint.inputs.depth_stride)

        def read_light() -> tuple[Any, Any]:
            color = color_for("detect")
            return color, stages["read_light"](images.cells(color, LIGHT_CELL_PX)) if "read_light" in stages else None

        def read_depth() -> Any:
            with timed(stage_ms, "depth_branch"):
                return stages["read_depth"](depth_for("read_depth"))

        if "detect" in stages:  # Neither needs the correction, so they run while HRGAN does.
            lit, by_depth = images.beside(read_light), images.beside(read_depth)
        correction = None
        if "find_highlights" in stages:
            with timed(stage_ms, "highlights"):
                color = color_for("find_highlights")
                cells = images.cells(color, self.steps["find_highlights"].checkpoint.card.config["stride"])
                correction = stages["find_highlights"](color, cells)[0]

        def mask() -> Any:
            with timed(stage_ms, "segment"):
                color = images.corrected(color_for("segment"), correction)
                return images.mask(stages["segment"](color, depth_for("segment")))

        def predictions() -> Any:
            with timed(stage_ms, "detect"):
                color, gains = lit()
                priors = images.constant(self._priors(self.steps["detect"].size_for(frame_size)))
                return stages["detect"](images.corrected(color, correction, gains), by_depth(), priors)[0]

        return Inference(correction, mask, predictions, stage_ms)
