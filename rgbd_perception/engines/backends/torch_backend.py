"""Torch: FP32 on the CPU as the reference, and FP16 on a GPU, plain or compiled by TensorRT."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.torch_version import TorchVersion

from rgbd_perception.engines.cache import CacheEntry
from rgbd_perception.engines.checks import check, example_inputs
from rgbd_perception.engines.runner import Shapes
from rgbd_perception.engines.stages import make_stage
from rgbd_perception.networks.cards import Checkpoint

log = logging.getLogger(__name__)


def build(engine: str, checkpoint: Checkpoint, shapes: Shapes, device: str = "cpu", **_openvino_options: Any) -> Any:
    """Torch has one pool of threads for the whole process, and builds in it."""
    reference = make_stage(checkpoint, shapes)
    if engine == "torch":
        return lambda *inputs: reference(*map(torch.from_numpy, inputs)).numpy()
    example = example_inputs(shapes)
    on_device = [t.to(device, torch.float16) for t in example]
    built: Any = make_stage(checkpoint, shapes)
    built.network.ready_for_fp16()
    built.to(device, torch.float16)
    if engine == "tensorrt":
        built = _tensorrt(built, on_device, checkpoint)
    else:
        built = built.to(memory_format=torch.channels_last)
    check(reference, example, lambda *_: built(*on_device))
    return built


def _tensorrt(stage: nn.Module, example: Sequence[Tensor], checkpoint: Checkpoint) -> Callable[..., Tensor]:
    import tensorrt
    import torch_tensorrt

    # An engine runs only on the GPU and the versions that built it.
    versions = torch.__version__, torch_tensorrt.__version__, tensorrt.__version__, torch.cuda.get_device_name()
    entry = CacheEntry(checkpoint, [tuple(t.shape) for t in example], versions)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "engine.pt2")
        if content := entry.read():
            file.write_bytes(content)
            return torch_tensorrt.load(str(file)).module()
        log.warning("building a TensorRT engine for %s, which happens once and may take minutes", checkpoint.path.name)
        # From 2.10 on, torch-tensorrt follows a graph's own types without being told to, and later lacks the option.
        options = {"use_explicit_typing": True} if TorchVersion(torch_tensorrt.__version__) < "2.10" else {}
        program = torch.export.export(stage, tuple(example))
        engine = torch_tensorrt.dynamo.compile(program, arg_inputs=list(example), min_block_size=1, **options)
        torch_tensorrt.save(engine, str(file), arg_inputs=list(example))
        entry.write(file.read_bytes())
    return engine
