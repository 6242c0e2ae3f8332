"""OpenVINO on the CPU, with the convolutions in INT8.

A stage is traced once, to a graph of any size. That needs torch, which takes seconds to import and would hold 900 MB
for good, so a child process does it, unless the graph is shipped. This process only compiles graphs.
"""

from __future__ import annotations

import functools
import io
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from rgbd_perception.engines.backends import Backend, Compiled, Job, Run, attempt
from rgbd_perception.engines.backends._openvino_shipped import read_shipped
from rgbd_perception.engines.cache import CacheEntry
from rgbd_perception.errors import PerceptionError

CPU_SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    # What is not in INT8 is in FP32, also where the CPU has bf16, so that every machine gives the same answer.
    "INFERENCE_PRECISION_HINT": "f32",
    "ENABLE_CPU_PINNING": False,  # Pinned threads would starve DDS.
    "CPU_RUNTIME_CACHE_CAPACITY": "32",  # Kernels kept for past sizes. By default each size holds 20 MB for good.
}
Shapes = tuple[tuple[int, ...], ...]


def import_openvino() -> Any:
    # OpenVINO reports each import and conversion to an analytics server, unless this package cannot be imported.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


@functools.cache
def _core() -> Any:
    return import_openvino().Core()


def _entry(job: Job, int8: bool, what: object) -> CacheEntry:
    cpu = [_core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    machine = cpu, os.environ.get("ONEDNN_MAX_CPU_ISA"), import_openvino().get_version()
    return CacheEntry(job.checkpoint, job.stage, int8, what, machine)


class Graph(NamedTuple):
    """A traced stage, in OpenVINO's IR."""

    job: Job
    int8: bool
    xml: bytes
    weights: bytes

    @staticmethod
    def unpack(job: Job, int8: bool, packed: bytes) -> Graph:
        return Graph(job, int8, *packed.split(b"\0", 1))

    def compile(self, shapes: Shapes | None) -> Run:
        """For inputs of any size, or a quarter quicker for these shapes alone."""
        settings, entry = (
            CPU_SETTINGS | {"INFERENCE_NUM_THREADS": self.job.threads},
            _entry(self.job, self.int8, shapes),
        )
        if content := entry.read():
            compiled = _core().import_model(io.BytesIO(content), "CPU", settings)
        else:
            model, stream = _core().read_model(self.xml, self.weights), io.BytesIO()
            if shapes:
                model.reshape({index: list(shape) for index, shape in enumerate(shapes)})
            compiled = _core().compile_model(model, "CPU", settings)
            compiled.export_model(stream)
            entry.write(stream.getvalue())
        request = compiled.create_infer_request()
        return lambda *inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]

    def tune(self, _size: object) -> Run:
        """Compiles on the first run, which shows the shapes."""
        for_shapes = functools.cache(self.compile)
        return lambda *inputs: for_shapes(tuple(each.shape for each in inputs))(*inputs)


def _trace_apart(jobs: Sequence[Job], int8: bool, stopping: threading.Event) -> list[bytes | Exception]:
    with tempfile.TemporaryDirectory() as folder:
        file, errors = Path(folder, "jobs"), Path(folder, "errors")
        file.write_bytes(pickle.dumps((jobs, int8)))
        # The tracer warns of each constant, which would bury the reason for a failure.
        command = [sys.executable, "-W", "ignore", "-m", f"{__package__}._openvino_tracer", str(file)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        with errors.open("w") as log, subprocess.Popen(command, stderr=log, env=environment) as child:
            try:
                while child.poll() is None and not stopping.wait(0.02):
                    pass
            finally:
                child.kill()
        if stopping.is_set() or child.returncode == -signal.SIGINT:
            raise PerceptionError("stopped while building an engine")
        if child.returncode:
            reason = errors.read_text().strip().rpartition("\n")[2] or f"exit status {child.returncode}"
            return [RuntimeError(reason) for _ in jobs]
        return pickle.loads(file.read_bytes())


def pack(xml: bytes, weights: bytes) -> bytes:
    return xml + b"\0" + weights  # XML holds no NUL.


def _shipped(job: Job) -> bytes | None:
    """None too if this processor and this OpenVINO make something else of it."""
    shipped = read_shipped(job)
    if shipped and shipped.answers_alike(Graph.unpack(job, True, shipped.packed).compile(None)):
        return shipped.packed
    return None


def build(jobs: Sequence[Job], stopping: threading.Event, int8: bool = True) -> list[Compiled | Exception]:
    entries = {job.stage: _entry(job, int8, "graph") for job in jobs}
    packed: dict[str, Any] = {stage: entry.read() for stage, entry in entries.items()}

    def compile_graph(job: Job) -> Compiled:
        if isinstance(packed[job.stage], Exception):
            raise packed[job.stage]
        graph = Graph.unpack(job, int8, packed[job.stage])
        return Compiled(graph.compile(None), graph.tune)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        new = [job for job in jobs if not packed[job.stage]]
        if int8:
            packed |= zip((job.stage for job in new), pool.map(functools.partial(attempt, _shipped), new), strict=True)
        if missing := [job for job in new if not isinstance(packed[job.stage], bytes)]:
            packed |= zip((job.stage for job in missing), _trace_apart(missing, int8, stopping), strict=True)
        for job in new:
            if isinstance(packed[job.stage], bytes):
                entries[job.stage].write(packed[job.stage])
        return list(pool.map(functools.partial(attempt, compile_graph), jobs))


BACKEND = Backend("cpu", rank=30, package="openvino", build=build)
