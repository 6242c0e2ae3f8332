"""OpenVINO on the CPU. With its engines in the cache, a process never imports torch."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from rgbd_perception.engines.cache import CacheEntry
from rgbd_perception.engines.runner import Shapes
from rgbd_perception.networks.cards import Checkpoint

# OpenVINO reports each import and conversion to an analytics server, unless this package cannot be imported.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino as ov  # noqa: E402

# What is not in eight bits is in FP32, also where the CPU has bf16, so that every machine gives the same answer.
# Pinned threads would starve DDS.
CPU_SETTINGS = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
_CORE = ov.Core()


def _compile(checkpoint: Checkpoint, shapes: Shapes, int8: bool, settings: dict[str, Any]) -> ov.CompiledModel:
    import torch

    from rgbd_perception.engines.checks import check, example_inputs
    from rgbd_perception.engines.stages import make_stage

    example = tuple(example_inputs(shapes))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracer warns of each constant.
        traced = torch.jit.trace(make_stage(checkpoint, shapes, int8), example, check_trace=False)
        model = ov.convert_model(traced, example_input=example, input=[list(shape) for shape in shapes])
    compiled = _CORE.compile_model(model, "CPU", settings)
    check(make_stage(checkpoint, shapes), example, lambda *x: torch.from_numpy(compiled([t.numpy() for t in x])[0]))
    return compiled


def build(engine: str, checkpoint: Checkpoint, shapes: Shapes, threads: int) -> Callable[..., np.ndarray]:
    settings = CPU_SETTINGS | {"INFERENCE_NUM_THREADS": threads}
    cpu = _CORE.get_property("CPU", "FULL_DEVICE_NAME"), _CORE.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    entry = CacheEntry(checkpoint, engine, shapes, threads, ov.get_version(), cpu, os.environ.get("ONEDNN_MAX_CPU_ISA"))
    if content := entry.read():
        compiled = _CORE.import_model(io.BytesIO(content), "CPU", settings)
    else:
        compiled, stream = _compile(checkpoint, shapes, engine == "openvino", settings), io.BytesIO()
        compiled.export_model(stream)
        entry.write(stream.getvalue())
    request = compiled.create_infer_request()
    return lambda *inputs: request.infer(inputs, share_inputs=True)[0]
