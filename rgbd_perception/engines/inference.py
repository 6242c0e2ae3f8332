"""What every engine does: from a frame to what the networks see in it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.networks.cards import Checkpoint

Size = tuple[int, int]
"""Width and height."""


class EngineError(PerceptionError):
    """No engine that was offered can run a network. Skipping the frame does not help: the program should stop."""


class Networks(NamedTuple):
    """Those that are None are left out."""

    hrgan: Checkpoint | None = None
    segmenter: Checkpoint | None = None
    detector: Checkpoint | None = None


class Inference(NamedTuple):
    """Each function may still have its work to do. Call them before the next frame, side by side if you like.

    An engine gives NumPy arrays.
    """

    correction: Any | None
    """As `outputs.to_clean` takes it."""
    mask: Callable[[], Any]
    """A class a pixel, at the frame's size."""
    predictions: Callable[[], Any]
    """As `outputs.to_tomatoes` takes them. The next frame writes over them."""
    stage_ms: dict[str, float]
    """The time of each step that has run so far."""


class Engine(Protocol):
    @property
    def name(self) -> str: ...

    def prepare(self, size: Size) -> None:
        """Builds the engines, tuned for frames of this size. Other sizes then run without a wait, a little slower."""

    def infer(self, frame: RgbdFrame) -> Inference:
        """Prepares for this frame's size, if nothing is built yet."""
