"""The route on a GPU: one upload a frame, and one CUDA graph from there to the mask and the likeliest boxes."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rgbd_perception.engines.backends import Run
from rgbd_perception.engines.inference import Inference, Size
from rgbd_perception.engines.route import Route, timed
from rgbd_perception.engines.runner import Runner
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.networks.hrgan import apply_correction
from rgbd_perception.networks.outputs import FRUIT, MAX_CANDIDATES

KEPT_SIZES = 4
"""How many frame sizes keep their buffers and their CUDA graph."""
Outputs = dict[str, Tensor]
log = logging.getLogger(__name__)


def _planar(color: Tensor) -> Tensor:
    return color.permute(0, 3, 1, 2).float()


def _interleaved(color: Tensor) -> Tensor:
    return color.permute(0, 2, 3, 1).half().contiguous()


class _Images:
    """`route.Images` in torch, on the buffers that each frame of one size is uploaded to."""

    def __init__(self, color: Tensor, depth_m: Tensor) -> None:
        self._color, self._depth_m = color[None], depth_m[None, None]
        self._constant: Tensor | None = None

    def color(self, size: Size) -> Tensor:
        """As `frame.resize_color` does."""
        color = _planar(self._color)
        while color.shape[3] >= 2 * size[0] and color.shape[2] >= 2 * size[1]:
            color = F.interpolate(color, (color.shape[2] // 2, color.shape[3] // 2), mode="bilinear")
        return _interleaved(F.interpolate(color, size[::-1], mode="bilinear"))

    def depth(self, size: Size, stride: int) -> Tensor:
        depth_m = F.interpolate(self._depth_m, size[::-1], mode="nearest-exact")
        return depth_m[..., ::stride, ::stride].half().contiguous()

    def cells(self, color: Tensor, side_px: int) -> Tensor:
        return _interleaved(F.avg_pool2d(_planar(color), side_px))

    def corrected(self, color: Tensor, correction: Tensor | None, gains: Tensor | None = None) -> Tensor:
        if correction is not None:
            color = _interleaved(255 * apply_correction(_planar(color) / 255, correction[None].float()))
        return color if gains is None else (color * gains).clamp(max=255)

    def mask(self, scores: Tensor) -> Tensor:
        return F.interpolate(scores.float(), self._depth_m.shape[2:], mode="bilinear")[0].argmax(0).to(torch.uint8)

    def constant(self, array: np.ndarray) -> Tensor:
        if self._constant is None:  # On the first run, as a CUDA graph cannot record an upload.
            self._constant = torch.from_numpy(array).to(self._color.device)
        return self._constant

    def beside(self, work: Callable[[], Any]) -> Callable[[], Any]:
        result = work()
        return lambda: result


def _captured(forward: Callable[[], Outputs]) -> Callable[[], Outputs]:
    """The same work as one launch. Each call writes over the last one's outputs."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):  # Lazy set-up must not be recorded, and must not run on the default stream.
        wanted = [forward() for _ in range(3)][-1]
    torch.cuda.synchronize()
    try:
        with torch.cuda.graph(graph):
            outputs = forward()
        graph.replay()
        torch.testing.assert_close(outputs, wanted, atol=0.05, rtol=0.01)
    except (RuntimeError, AssertionError) as error:
        log.warning("running without a CUDA graph, which is slower: %s", str(error).strip().partition("\n")[0])
        return forward

    def replay() -> Outputs:
        graph.replay()
        return outputs

    return replay


class _ForOneSize:
    """The graph for frames of one size, and everything that it reads: a CUDA graph itself holds only addresses."""

    def __init__(self, size: Size, route: Route, stages: Mapping[str, Run], device: str) -> None:
        self._size, self._route, self._stages, self._on_cuda = size, route, stages, device == "cuda"
        bytes_a_pixel = 4 + 3  # Depth in FP32, and colour.
        self._staged = torch.zeros(bytes_a_pixel * size[0] * size[1], dtype=torch.uint8, pin_memory=self._on_cuda)
        self._uploaded = torch.zeros_like(self._staged, device=device)
        self._images = _Images(*self._views(self._uploaded))
        self._staged_color, self._staged_depth_m = (image.numpy() for image in self._views(self._staged))
        self._landed = {
            key: torch.empty(t.shape, dtype=t.dtype, pin_memory=self._on_cuda) for key, t in self._forward().items()
        }
        self._run = _captured(self._forward) if self._on_cuda else self._forward

    def _views(self, block: Tensor) -> tuple[Tensor, Tensor]:
        width, height = self._size
        depth, color = block.split([4 * width * height, 3 * width * height])
        return color.view(height, width, 3), depth.view(torch.float32).view(height, width)

    def _forward(self) -> Outputs:
        seen, outputs = self._route.run(self._images, self._size, self._stages), {}
        if seen.correction is not None:
            outputs["correction"] = seen.correction.float()
        if "segment" in self._stages:
            outputs["mask"] = seen.mask()
        if "detect" in self._stages:
            predictions = seen.predictions()
            likely = predictions[FRUIT].argsort(descending=True, stable=True)[:MAX_CANDIDATES]
            outputs["predictions"] = predictions.index_select(1, likely)
        return outputs

    def __call__(self, frame: RgbdFrame) -> dict[str, np.ndarray]:
        self._staged_color[:], self._staged_depth_m[:] = frame.color, 0 if frame.depth_m is None else frame.depth_m
        self._uploaded.copy_(self._staged, non_blocking=True)
        for key, tensor in self._run().items():
            self._landed[key].copy_(tensor, non_blocking=True)
        if self._on_cuda:
            torch.cuda.current_stream().synchronize()
        return {key: tensor.numpy().copy() for key, tensor in self._landed.items()}


class OnGpu:
    """With `device` set to cpu, it runs the same steps in the same precision, but for the CUDA graph."""

    def __init__(self, route: Route, backends: Sequence[str], device: str = "cuda") -> None:
        self._runner = runner = Runner(route, backends, device)
        self._for_size = functools.lru_cache(KEPT_SIZES)(
            lambda size: _ForOneSize(size, route, runner.stages_for(size), device)
        )

    @property
    def name(self) -> str:
        return self._runner.name

    def prepare(self, size: Size) -> None:
        self._runner.prepare(size)
        self._for_size.cache_clear()  # A graph may have recorded a stage before it was tuned.
        with self._runner.running():
            self._for_size(size)

    def infer(self, frame: RgbdFrame) -> Inference:
        if not self._runner.built:
            self.prepare(frame.size)
        with self._runner.running():
            for_size = self._for_size(frame.size)
        stage_ms: dict[str, float] = {}
        with timed(stage_ms, "networks"):
            outputs = for_size(frame)
        return Inference(outputs.get("correction"), lambda: outputs["mask"], lambda: outputs["predictions"], stage_ms)
