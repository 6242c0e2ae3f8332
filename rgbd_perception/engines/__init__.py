"""Ways to run a network, behind one interface."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from rgbd_perception.engines.torch_engine import TorchRunner
from rgbd_perception.errors import PerceptionError

Runner = Callable[..., np.ndarray]
"""Runs a stage on arrays of any size. The array that it returns is the caller's to keep."""


def resolve_engine(name: str) -> str:
    """The engine that `name` stands for on this machine."""
    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "openvino"
    if name == "cuda" and not torch.cuda.is_available():
        raise PerceptionError("engine cuda needs an NVIDIA GPU, and torch finds none: use engine auto")
    return name


def make_runner(stage: nn.Module, engine: str, threads: int) -> Runner:
    """`threads` limits OpenVINO. Torch has one pool for the whole process."""
    if engine == "openvino":
        from rgbd_perception.engines.openvino_engine import OpenVinoRunner

        return OpenVinoRunner(stage, threads)
    return TorchRunner(stage, "cuda", torch.float16) if engine == "cuda" else TorchRunner(stage, "cpu", torch.float32)
