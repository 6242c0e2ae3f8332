"""What every engine does: from a frame to what the networks see in it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.networks.cards import Checkpoint


class EngineError(PerceptionError):
    """No engine that was offered can run a network."""


class Networks(NamedTuple):
    """Those that are None are left out."""

    hrgan: Checkpoint | None = None
    segmenter: Checkpoint | None = None
    detector: Checkpoint | None = None


class Inference(NamedTuple):
    """Each function may still have its work to do, and the two can be called side by side."""

    correction: np.ndarray | None
    """As `outputs.to_clean` takes it."""
    mask: Callable[[], np.ndarray]
    """A class a pixel, at the frame's size."""
    predictions: Callable[[], np.ndarray]
    """As `outputs.to_tomatoes` takes them."""


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    def infer(self, frame: RgbdFrame) -> Inference: ...
