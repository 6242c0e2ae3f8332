"""Ways to run the networks, behind one interface. docs/engines.md describes them."""

from __future__ import annotations

import ctypes
import logging
import threading
from collections.abc import Callable
from importlib.util import find_spec
from typing import TypeVar

from rgbd_perception.engines.backends import find_backends
from rgbd_perception.engines.inference import Engine, EngineError, Inference, Networks, Size
from rgbd_perception.engines.on_cpu import OnCpu
from rgbd_perception.engines.route import Route
from rgbd_perception.frame import RgbdFrame

T = TypeVar("T")
log = logging.getLogger(__name__)


class _FirstThatWorks:
    def __init__(self, *engines: Engine) -> None:
        self._engines = list(engines)

    @property
    def name(self) -> str:
        return self._engines[0].name

    def prepare(self, size: Size) -> None:
        self._try(lambda engine: engine.prepare(size))

    def infer(self, frame: RgbdFrame) -> Inference:
        return self._try(lambda engine: engine.infer(frame))

    def _try(self, work: Callable[[Engine], T]) -> T:
        try:
            return work(self._engines[0])
        except EngineError as error:
            if len(self._engines) == 1:
                raise
            del self._engines[0]
            log.warning("%s; using %s", error, self.name)
            return self._try(work)


def has_gpu() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")  # Without the driver, the seconds that torch takes to import are saved.
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


def make_engine(name: str, networks: Networks, stopping: threading.Event | None = None, detail: float = 1.0) -> Engine:
    """`auto` takes the fastest engine that is installed and passes its check. Any other name is meant as it is.

    Setting `stopping` ends a build that is under way. `detail` enlarges the detector's input.
    """
    route, backends = Route(networks, detail), find_backends()
    if name == "auto":
        backends = {each: backend for each, backend in backends.items() if find_spec(backend.package)}
    elif name in backends:
        backends = {name: backends[name]}
    else:
        raise EngineError(f"there is no engine {name}: choose auto, {', '.join(backends)}")
    on_gpu, on_cpu = ([each for each in backends if backends[each].device == device] for device in ("cuda", "cpu"))
    engines: list[Engine] = []
    if on_gpu and has_gpu():
        from rgbd_perception.engines.on_gpu import OnGpu

        engines.append(OnGpu(route, on_gpu))
    if on_cpu:
        engines.append(OnCpu(route, on_cpu, stopping))
    if not engines:
        raise EngineError(f"engine {name} needs an NVIDIA GPU, and torch finds none: use engine auto")
    return _FirstThatWorks(*engines)
