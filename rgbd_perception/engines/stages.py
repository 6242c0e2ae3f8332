"""The networks with their pre- and post-processing, as the graphs that a backend compiles.

Colour is (1, H, W, 3) from 0 to 255, as a camera gives it. Depth is (1, 1, h, w) metres. Both are at the network's
sizes already. A stage works at any size, and gives one tensor.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rgbd_perception.engines.inference import Size
from rgbd_perception.engines.made_up_scene import made_up_scene
from rgbd_perception.engines.route import prior_shares
from rgbd_perception.networks import int8
from rgbd_perception.networks.boxes import from_offsets
from rgbd_perception.networks.cards import LIGHT_CELL_PX, Checkpoint
from rgbd_perception.networks.checkpoint import load_network
from rgbd_perception.networks.color_constancy import BRIGHTEST
from rgbd_perception.networks.outputs import BOX, FRUIT

COLOR_AXES, DEPTH_AXES, PRIOR_AXES = (1, 2), (2, 3), (2,)
COMPARED_PRIORS = 100
"""The detector's stages are checked on this many priors, the likeliest."""


class Stage(nn.Module):
    sized_axes: ClassVar[tuple[tuple[int, ...], ...]]
    """For each input, the axes whose length follows the image's size."""
    tolerance: ClassVar[float]
    """The most that `error` may be in an engine that works. A broken one is off by several times this."""
    unit: Tensor

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.checkpoint = checkpoint
        self.network: Any = load_network(checkpoint)
        self.register_buffer("unit", torch.tensor(1 / 255))  # A buffer, so that it follows the engine's precision.

    def scaled(self, color: Tensor) -> Tensor:
        return color.permute(0, 3, 1, 2).to(self.unit.dtype) * self.unit

    def in_int8(self) -> Stage:
        """A copy whose convolutions round as INT8 does, if the checkpoint has ranges for them."""
        stage, layers = copy.deepcopy(self), dict(self.network.named_modules())
        ranges = {name: each for name, each in self.checkpoint.card.int8_ranges.items() if name in layers}
        int8.round_in_place(stage.network, int8.read_pixels_alike(stage.network, ranges, 255 * float(self.unit)))
        return stage

    def example(self, size: Size) -> tuple[Tensor, ...]:
        """Inputs to trace and to check it with."""
        color, depth_m = made_up_scene(size)
        stride = self.checkpoint.inputs.depth_stride
        return color, depth_m[..., ::stride, ::stride].contiguous()

    def for_fp16(self, example: Sequence[Tensor], device: str) -> list[Tensor]:
        """The inputs as an FP16 engine takes them."""
        return [tensor.to(device, torch.float16) for tensor in example]

    def error(self, found: Tensor, wanted: Tensor) -> Tensor:
        return (found - wanted).abs().mean()

    def check(self, example: Sequence[Tensor], found: Tensor) -> None:
        """Raises unless what an engine made of the example is near what this stage, in FP32, makes of it."""
        error = float(self.error(found.float().cpu(), self(*example).float()))
        if not error <= self.tolerance:
            raise ArithmeticError(f"its results differ from FP32's by {error:.2f}")


def _cells(color: Tensor, side_px: int) -> Tensor:
    means = F.avg_pool2d(color.permute(0, 3, 1, 2).float(), side_px)
    return means.permute(0, 2, 3, 1).round().to(torch.uint8).contiguous()


class FindHighlights(Stage):
    """From colour, and its mean in each cell of the correction, to the correction."""

    sized_axes, tolerance = (COLOR_AXES, COLOR_AXES), 0.02

    def forward(self, color: Tensor, cells: Tensor) -> Tensor:
        return self.network.correct(self.scaled(color), self.scaled(cells))[0]

    def example(self, size: Size) -> tuple[Tensor, ...]:
        color = super().example(size)[0]
        return color, _cells(color, self.network.config.stride)


class Segment(Stage):
    """Gives each class's logit on a scale of 0 to 255, in colour's type: uint8 is quick to move and resize."""

    sized_axes, tolerance = (COLOR_AXES, DEPTH_AXES), 0.1
    STEPS_A_LOGIT = 12

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self.network.centre_logits()

    def forward(self, color: Tensor, depth_m: Tensor) -> Tensor:
        logits = self.network.cell_logits(self.scaled(color), depth_m)
        return self.network.unfold((logits * self.STEPS_A_LOGIT + 128).clamp(0, 255).to(color.dtype))

    def error(self, found: Tensor, wanted: Tensor) -> Tensor:
        """The share of pixels whose class was clearly not the best."""
        short = wanted.amax(1, keepdim=True) - wanted.gather(1, found.argmax(1, keepdim=True))
        return ((short > self.STEPS_A_LOGIT / 2) | found.isnan()).float().mean()


class ReadLight(Stage):
    """The detector's colour constancy: from an image's cells to the (1, 3) gains that `Detect` wants applied.

    It is a stage apart because it need not wait for HRGAN, and because a CPU applies gains far quicker outside a graph.
    """

    sized_axes, tolerance = (COLOR_AXES,), 0.02

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        del self.network.color, self.network.depth  # Tracing spends time on unused layers too.

    def forward(self, cells: Tensor) -> Tensor:
        return self.network.color_constancy.gains(self.scaled(cells))[0] / BRIGHTEST

    def example(self, size: Size) -> tuple[Tensor, ...]:
        return (_cells(super().example(size)[0], LIGHT_CELL_PX),)


def _likeliest(found: Tensor, wanted: Tensor) -> Tensor:
    return torch.maximum(found, wanted)[0, FRUIT].topk(min(COMPARED_PRIORS, found.shape[2])).indices


class ReadDepth(Stage):
    """The detector's depth branch, which takes no colour."""

    sized_axes, tolerance = (DEPTH_AXES,), 0.1

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        del self.network.color

    def forward(self, depth_m: Tensor) -> Tensor:
        return self.network.read_depth(depth_m)

    def example(self, size: Size) -> tuple[Tensor, ...]:
        return super().example(size)[1:]

    def error(self, found: Tensor, wanted: Tensor) -> Tensor:
        likely = _likeliest(found, wanted)
        return (found[0, :, likely].sigmoid() - wanted[0, :, likely].sigmoid()).abs().mean()


class Detect(Stage):
    """From colour, what `ReadDepth` gave and the priors, to (1, channels, priors) with corners as shares of the image.

    With colour constancy, colour comes with `ReadLight`'s gains applied, and 255 stands for BRIGHTEST. The priors and
    the result are FP32 in every engine, as FP16 would put a box out by half a pixel.
    """

    sized_axes, tolerance = (COLOR_AXES, PRIOR_AXES, PRIOR_AXES), 0.1

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        if self.network.color_constancy:
            self.network.color_constancy = None
            self.unit *= BRIGHTEST

    def forward(self, color: Tensor, by_depth: Tensor, priors: Tensor) -> Tensor:
        predictions = self.network.detect(self.scaled(color), by_depth).float()
        return torch.cat([from_offsets(predictions[:, BOX], priors), predictions[:, FRUIT:]], 1)

    def example(self, size: Size) -> tuple[Tensor, ...]:
        color, depth_m = super().example(size)
        priors = torch.from_numpy(prior_shares(self.checkpoint, size))
        return (color / (255 * self.unit)).round().to(torch.uint8), self.network.read_depth(depth_m), priors

    def for_fp16(self, example: Sequence[Tensor], device: str) -> list[Tensor]:
        *others, priors = example
        return [*super().for_fp16(others, device), priors.to(device)]

    def error(self, found: Tensor, wanted: Tensor) -> Tensor:
        """Of the likeliest priors: the mean error of the probabilities, or ten times that of the corners."""
        likely = _likeliest(found, wanted)
        found, wanted = (torch.cat([10 * x[0, BOX, likely], x[0, FRUIT:, likely].sigmoid()]) for x in (found, wanted))
        return (found - wanted).abs().mean(1).max()


STAGES: dict[str, type[Stage]] = {
    "find_highlights": FindHighlights,
    "segment": Segment,
    "read_light": ReadLight,
    "read_depth": ReadDepth,
    "detect": Detect,
}


def make_stage(name: str, checkpoint: Checkpoint) -> Stage:
    return STAGES[name](checkpoint).eval().requires_grad_(False)
