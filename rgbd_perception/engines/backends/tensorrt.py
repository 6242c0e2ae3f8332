"""TensorRT in FP16. It takes minutes over each input size, so sizes that come in mid-stream run as `cuda` does."""

from __future__ import annotations

import functools
import logging
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from rgbd_perception.engines.backends import Backend, Compiled, Job, Run, one_by_one
from rgbd_perception.engines.backends.cuda import in_fp16
from rgbd_perception.engines.cache import CacheEntry
from rgbd_perception.engines.inference import Size

if TYPE_CHECKING:
    from rgbd_perception.engines.stages import Stage

log = logging.getLogger(__name__)


def _tune(job: Job, stage: Stage, size: Size) -> Run:
    import tensorrt
    import torch
    import torch_tensorrt
    from torch.torch_version import TorchVersion

    from rgbd_perception.engines.stages import make_stage

    reference = make_stage(job.stage, job.checkpoint)
    example = reference.example(size)
    inputs = reference.for_fp16(example, job.device)
    # An engine runs only on the GPU and the versions that built it.
    versions = torch.__version__, torch_tensorrt.__version__, tensorrt.__version__, torch.cuda.get_device_name()
    entry = CacheEntry(job.checkpoint, job.stage, size, versions)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "engine.pt2")
        if content := entry.read():
            file.write_bytes(content)
            engine = torch_tensorrt.load(str(file)).module()
        else:
            log.warning("building a TensorRT engine for %s, which happens once and may take minutes", job.stage)
            # From 2.10 on, torch-tensorrt follows a graph's own types unasked, and later lacks the option.
            options = {"use_explicit_typing": True} if TorchVersion(torch_tensorrt.__version__) < "2.10" else {}
            program = torch.export.export(stage, tuple(inputs))
            engine = torch_tensorrt.dynamo.compile(program, arg_inputs=inputs, min_block_size=1, **options)
            torch_tensorrt.save(engine, str(file), arg_inputs=inputs)
            entry.write(file.read_bytes())
    reference.check(example, engine(*inputs))
    return engine


def _build(job: Job) -> Compiled:
    stage = in_fp16(job)
    return Compiled(stage, functools.partial(_tune, job, stage))


BACKEND = Backend("cuda", rank=10, package="torch_tensorrt", build=one_by_one(_build))
