"""The child process that traces stages for OpenVINO. It reads its jobs from a file, and writes the graphs over them."""

from __future__ import annotations

import functools
import gc
import importlib
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from rgbd_perception.engines.backends import Job
from rgbd_perception.engines.backends.openvino import Graph, import_openvino, pack
from rgbd_perception.errors import PerceptionError
from rgbd_perception.processes import end_with_parent

TRACING_SIZE = (96, 64)
"""Small for speed. The check is at another size, so a graph that holds for this one alone does not pass."""


def trace(job: Job, int8: bool) -> bytes:
    import torch

    from rgbd_perception.engines.backends._openvino_rewrites import Rewrites
    from rgbd_perception.engines.stages import make_stage

    torch.set_num_threads(1)
    openvino, reference = import_openvino(), make_stage(job.stage, job.checkpoint)
    stage = reference.in_int8() if int8 else reference
    small = reference.example(TRACING_SIZE if job.checkpoint.inputs.keep_aspect else job.size)
    with Rewrites():  # As a function: as a module, each layer would become a script module, which doubles the time.
        traced = torch.jit.trace(lambda *inputs: stage(*inputs), small, check_trace=False)  # noqa: PLW0108
    shapes = [
        [-1 if axis in sized else length for axis, length in enumerate(tensor.shape)]
        for tensor, sized in zip(small, stage.sized_axes, strict=True)
    ]
    with tempfile.TemporaryDirectory() as folder:
        xml, weights = Path(folder, "graph.xml"), Path(folder, "graph.bin")
        openvino.save_model(openvino.convert_model(traced, example_input=small, input=shapes), xml, False)
        graph = Graph(job._replace(threads=1), int8, xml.read_bytes(), weights.read_bytes())
    example = reference.example(job.size)
    found = graph.tune(job.size)(*(tensor.numpy() for tensor in example))
    reference.check(example, torch.from_numpy(found))
    return pack(graph.xml, graph.weights)


def _answer(job: Job, int8: bool) -> bytes | Exception:
    """An error as one that the parent can unpickle without torch."""
    try:
        return trace(job, int8)
    except PerceptionError as error:
        return error
    except Exception as error:
        # OpenVINO begins with a place in its sources, and ends with the cause.
        return RuntimeError(str(error).strip().rpartition("\n")[2] or type(error).__name__)


def main(file: Path) -> None:
    end_with_parent(signal.SIGKILL)
    gc.disable()  # This process is short, and collecting takes a quarter of the time that importing torch does.
    jobs, int8 = pickle.loads(file.read_bytes())
    import_openvino()
    importlib.import_module("rgbd_perception.engines.stages")  # Once, before the workers fork.
    workers, fork = min(len(jobs), len(os.sched_getaffinity(0))), multiprocessing.get_context("fork")
    with ProcessPoolExecutor(workers, fork, end_with_parent, (signal.SIGKILL,)) as pool:
        file.write_bytes(pickle.dumps(list(pool.map(functools.partial(_answer, int8=int8), jobs))))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
    os._exit(0)  # Unloading torch takes half a second.
