"""Runs one network, on the first of some engines that can."""

from __future__ import annotations

import functools
import importlib
import logging
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

from rgbd_perception.engines.inference import EngineError
from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks.cards import Checkpoint

KEPT_SHAPES = 12
Shapes = Sequence[tuple[int, ...]]
log = logging.getLogger(__name__)
_BUILDING = threading.Lock()
"""Torch's tracer keeps global state, so only child processes may build side by side."""


class Runner:
    """Builds a stage for each set of input shapes that it meets. `options` go to the backend's `build`."""

    def __init__(self, checkpoint: Checkpoint, engines: Sequence[str], **options: Any) -> None:
        self._checkpoint, self._engines, self._options = checkpoint, list(engines), options
        self._built = functools.lru_cache(KEPT_SHAPES)(self._build)

    @property
    def engine(self) -> str:
        return self._engines[0]

    def __call__(self, *inputs: Any) -> Any:
        """Takes and gives what its stage does: as arrays on the CPU, and as tensors on a GPU."""
        return self._built(*(tuple(each.shape) for each in inputs))(*inputs)

    def _build(self, *shapes: tuple[int, ...]) -> Callable[..., Any]:
        while True:
            module = "openvino" if self.engine.startswith("openvino") else "torch"
            try:
                with nullcontext() if module == "openvino" and self._options.get("apart") else _BUILDING:
                    backend = importlib.import_module(f"rgbd_perception.engines.backends.{module}_backend")
                    return backend.build(self.engine, self._checkpoint, shapes, **self._options)
            except PerceptionError:
                raise
            except Exception as error:  # Each compiler has errors of its own.
                reason = str(error).strip().partition("\n")[0] or type(error).__name__
            fault = f"engine {self.engine} cannot run {self._checkpoint.card.network} ({reason})"
            if len(self._engines) == 1:
                raise EngineError(fault)
            del self._engines[0]
            log.warning("%s; using %s", fault, self.engine)


def engine_names(runners: Iterable[Runner | None]) -> str:
    return ", ".join(dict.fromkeys(runner.engine for runner in runners if runner))
