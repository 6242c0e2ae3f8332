"""The networks on a GPU: one upload a frame, and one CUDA graph from there to the mask and the likeliest boxes."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rgbd_perception.engines.inference import EngineError, Inference, Networks
from rgbd_perception.engines.runner import Runner, engine_names
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.networks.cards import Checkpoint
from rgbd_perception.networks.hrgan import apply_correction
from rgbd_perception.networks.outputs import FRUIT, MAX_CANDIDATES

KEPT_SIZES = 4
Outputs = dict[str, Tensor]
log = logging.getLogger(__name__)


def _resize_color(color: Tensor, size: tuple[int, int]) -> Tensor:
    """As `frame.resize_color` does."""
    while color.shape[3] >= 2 * size[0] and color.shape[2] >= 2 * size[1]:
        color = F.interpolate(color, (color.shape[2] // 2, color.shape[3] // 2), mode="bilinear")
    return F.interpolate(color, size[::-1], mode="bilinear").contiguous()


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
    """The buffers and the graph for frames of one size."""

    def __init__(self, size: tuple[int, int], networks: Networks, runners: dict[str, Runner], device: str) -> None:
        self._size, self._networks, self._runners, self._on_cuda = size, networks, runners, device == "cuda"
        pixels = size[0] * size[1]
        self._staged = torch.zeros(7 * pixels, dtype=torch.uint8, pin_memory=self._on_cuda)
        self._uploaded = torch.zeros_like(self._staged, device=device)
        self._depth_m, self._color = self._images(self._uploaded)
        self._staged_depth_m, self._staged_color = (image.numpy() for image in self._images(self._staged))
        outputs = self._forward()  # Builds and checks the stages.
        self._run = _captured(self._forward) if self._on_cuda else self._forward
        self._landed = {
            key: torch.empty(t.shape, dtype=t.dtype, pin_memory=self._on_cuda) for key, t in outputs.items()
        }

    def _images(self, block: Tensor) -> tuple[Tensor, Tensor]:
        width, height = self._size
        depth, color = block.split([4 * width * height, 3 * width * height])
        return depth.view(torch.float32).view(height, width), color.view(height, width, 3)

    def _forward(self) -> Outputs:
        hrgan, segmenter, detector = self._networks
        color, outputs = self._color.permute(2, 0, 1)[None].float(), {}
        if hrgan:
            small = _resize_color(color, hrgan.inputs.size_for(*self._size))
            outputs["correction"] = self._runners["hrgan"](small.half())[0].float()

        def inputs(network: Checkpoint) -> tuple[Tensor, Tensor]:
            size, step = network.inputs.size_for(*self._size), network.inputs.depth_stride
            resized = _resize_color(color, size)
            if hrgan:
                resized = 255 * apply_correction(resized / 255, outputs["correction"][None])
            depth_m = F.interpolate(self._depth_m[None, None], size[::-1], mode="nearest-exact")
            return resized.half(), depth_m[..., ::step, ::step].half().contiguous()

        if segmenter:
            scores = self._runners["segmenter"](*inputs(segmenter)).float()
            scores = F.interpolate(scores, self._size[::-1], mode="bilinear")
            outputs["mask"] = scores[0].argmax(0).to(torch.uint8)
        if detector:
            (resized, depth_m), detect = inputs(detector), self._runners["detector"]
            predictions = detect(resized, detect(depth_m))[0].float()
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

    def __init__(self, networks: Networks, engines: Sequence[str], device: str = "cuda") -> None:
        self._runners = {
            name: Runner(each, engines, device=device) for name, each in networks._asdict().items() if each
        }
        self._for_size = functools.lru_cache(KEPT_SIZES)(
            lambda size: _ForOneSize(size, networks, self._runners, device)
        )

    @property
    def name(self) -> str:
        return engine_names(self._runners.values())

    def infer(self, frame: RgbdFrame) -> Inference:
        try:
            for_size = self._for_size(frame.size)
        except RuntimeError as error:  # Such as a torch that was not built for this GPU.
            raise EngineError(f"engine {self.name} cannot use the GPU ({str(error).splitlines()[0]})") from error
        outputs = for_size(frame)
        return Inference(outputs.get("correction"), lambda: outputs["mask"], lambda: outputs["predictions"])
