"""Eager torch: FP32 on the CPU as the reference, or FP16 on CUDA."""

from __future__ import annotations

import numpy as np
import torch
from torch import nn


class TorchRunner:
    def __init__(self, stage: nn.Module, device: str, dtype: torch.dtype) -> None:
        self._stage = stage.eval().to(device, dtype)
        self._device, self._dtype = device, dtype

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        tensors = (torch.tensor(array, device=self._device) for array in inputs)
        with torch.inference_mode():
            output = self._stage(*(t.to(self._dtype) if t.is_floating_point() else t for t in tensors))
        return (output.float() if output.is_floating_point() else output).cpu().numpy()
