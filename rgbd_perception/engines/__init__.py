"""Ways to run the networks, behind one interface."""

from __future__ import annotations

import ctypes
import logging
import threading
from importlib.util import find_spec

from rgbd_perception.engines.inference import Engine, EngineError, Inference, Networks
from rgbd_perception.engines.on_cpu import OnCpu
from rgbd_perception.frame import RgbdFrame

log = logging.getLogger(__name__)


class _FirstThatWorks:
    def __init__(self, *engines: Engine) -> None:
        self._engines = list(engines)

    @property
    def name(self) -> str:
        return self._engines[0].name

    def infer(self, frame: RgbdFrame) -> Inference:
        try:
            return self._engines[0].infer(frame)
        except EngineError as error:
            if len(self._engines) == 1:
                raise
            del self._engines[0]
            log.warning("%s; using %s", error, self.name)
            return self.infer(frame)


def has_gpu() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")  # Without the driver, the seconds that torch takes to import are saved.
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


def make_engine(name: str, networks: Networks, build_apart: threading.Event | None = None) -> Engine:
    """`auto` takes the fastest engine that is installed and passes its check. Any other name is meant as it is."""
    on_cpu = ["openvino", "openvino_fp32", "torch"] if find_spec("openvino") else ["torch"]
    if name not in ("auto", "cuda", "tensorrt"):
        return OnCpu(networks, [name], build_apart)
    if not has_gpu():
        if name != "auto":
            raise EngineError(f"engine {name} needs an NVIDIA GPU, and torch finds none: use engine auto")
        return OnCpu(networks, on_cpu, build_apart)
    from rgbd_perception.engines.on_gpu import OnGpu

    if name != "auto":
        return OnGpu(networks, [name])
    on_gpu = ["tensorrt", "cuda"] if find_spec("torch_tensorrt") else ["cuda"]
    return _FirstThatWorks(OnGpu(networks, on_gpu), OnCpu(networks, on_cpu))
