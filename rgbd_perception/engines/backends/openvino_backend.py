"""OpenVINO on the CPU. With its engines in the cache, a process never imports torch."""

from __future__ import annotations

import io
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rgbd_perception.engines.cache import CacheEntry
from rgbd_perception.engines.runner import Shapes
from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks.cards import Checkpoint
from rgbd_perception.processes import end_with_parent

# OpenVINO reports each import and conversion to an analytics server, unless this package cannot be imported.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
import openvino as ov  # noqa: E402

# What is not in eight bits is in FP32, also where the CPU has bf16, so that every machine gives the same answer.
# Pinned threads would starve DDS.
CPU_SETTINGS = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
_CORE = ov.Core()


def _compile(checkpoint: Checkpoint, shapes: Shapes, int8: bool, settings: dict[str, Any]) -> bytes:
    import torch

    from rgbd_perception.engines.checks import check, example_inputs
    from rgbd_perception.engines.stages import make_stage

    example = tuple(example_inputs(shapes))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The tracer warns of each constant.
        traced = torch.jit.trace(make_stage(checkpoint, shapes, int8), example, check_trace=False)
        model = ov.convert_model(traced, example_input=example, input=[list(shape) for shape in shapes])
    compiled, stream = _CORE.compile_model(model, "CPU", settings), io.BytesIO()
    check(make_stage(checkpoint, shapes), example, lambda *x: torch.from_numpy(compiled([t.numpy() for t in x])[0]))
    compiled.export_model(stream)
    return stream.getvalue()


def _compile_apart(stopping: threading.Event, *job: Any) -> bytes:
    """`_compile` in a child process, because torch would hold 900 MB of this one for good."""
    with tempfile.TemporaryDirectory() as folder:
        file, errors = Path(folder, "engine"), Path(folder, "errors")
        file.write_bytes(pickle.dumps(job))
        with errors.open("w") as log, subprocess.Popen([sys.executable, "-m", __name__, file], stderr=log) as child:
            while child.poll() is None:
                if stopping.wait(0.02):
                    child.kill()
        if stopping.is_set() or child.returncode == -signal.SIGINT:
            raise PerceptionError("stopped while building an engine")
        if child.returncode:
            raise RuntimeError(errors.read_text().strip().rpartition("\n")[2] or f"exit status {child.returncode}")
        return file.read_bytes()


def build(
    engine: str, checkpoint: Checkpoint, shapes: Shapes, threads: int, apart: threading.Event | None = None
) -> Callable[..., np.ndarray]:
    settings = CPU_SETTINGS | {"INFERENCE_NUM_THREADS": threads}
    cpu = _CORE.get_property("CPU", "FULL_DEVICE_NAME"), _CORE.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    entry = CacheEntry(checkpoint, engine, shapes, threads, ov.get_version(), cpu, os.environ.get("ONEDNN_MAX_CPU_ISA"))
    if not (content := entry.read()):
        job = checkpoint, shapes, engine == "openvino", settings
        content = _compile_apart(apart, *job) if apart else _compile(*job)
        entry.write(content)
    request = _CORE.import_model(io.BytesIO(content), "CPU", settings).create_infer_request()
    return lambda *inputs: request.infer(inputs, share_inputs=True)[0]


if __name__ == "__main__":
    end_with_parent(signal.SIGKILL)
    Path(sys.argv[1]).write_bytes(_compile(*pickle.loads(Path(sys.argv[1]).read_bytes())))
