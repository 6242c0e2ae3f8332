"""OpenVINO on the CPU."""

from __future__ import annotations

import functools
import sys
import threading
import warnings

import numpy as np
import torch
from torch import nn

from rgbd_perception.errors import PerceptionError

# OpenVINO reports each import and conversion to an analytics server, unless this package cannot be imported.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
try:
    import openvino as ov
except ImportError as error:
    raise PerceptionError("engine openvino is not installed: pip install openvino, or use engine torch") from error

# FP32 also where the CPU has bf16, so that every machine gives the same answer. Pinned threads would starve DDS.
CPU_SETTINGS = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
KEPT_SHAPES = 8
_CONVERTING = threading.Lock()
"""Torch's tracer keeps global state."""


class OpenVinoRunner:
    """Converts a stage once, and compiles it for each input shape that it meets."""

    def __init__(self, stage: nn.Module, threads: int) -> None:
        self._settings = CPU_SETTINGS | {"INFERENCE_NUM_THREADS": threads}
        self._stage = stage.eval()
        self._model: ov.Model | None = None
        self._request_for = functools.lru_cache(KEPT_SHAPES)(self._compile)

    def _compile(self, *shapes: tuple[int, ...]) -> ov.InferRequest:
        assert self._model is not None
        model = self._model.clone()
        model.reshape({index: ov.PartialShape(list(shape)) for index, shape in enumerate(shapes)})
        return ov.Core().compile_model(model, "CPU", self._settings).create_infer_request()

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        if self._model is None:
            example = tuple(torch.tensor(array) for array in inputs)
            with _CONVERTING, warnings.catch_warnings(), torch.no_grad():
                warnings.simplefilter("ignore")  # The tracer warns of each constant.
                traced = torch.jit.trace(self._stage, example, check_trace=False)
                self._model = ov.convert_model(traced, example_input=example)
        return self._request_for(*(array.shape for array in inputs)).infer(inputs, share_inputs=True)[0]
