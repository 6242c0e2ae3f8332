"""What a checkpoint says about itself. Reading it does not need torch, which takes seconds to import."""

from __future__ import annotations

import hashlib
import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, PositiveInt
from safetensors import SafetensorError, safe_open

from rgbd_perception.errors import PerceptionError

FORMAT_VERSION = 2
"""From version 2 on, a detector may declare its outputs. Version 1 opens as it is."""
METADATA_KEY = "rgbd_perception"
SIZE_STEP = 32
LIGHT_CELL_PX = 8
"""The side of the squares whose mean colours the detector's colour constancy reads."""
NetworkName = Literal["hrgan", "convnext_cmffm", "rd_ssd"]
Int8Range = float | list[tuple[float, float]]
"""The peak of a convolution's input, or the peak and mean of each channel. Peaks are negative if it has both signs."""
Int8Ranges = dict[str, Int8Range]


class NetworkConfig(BaseModel):
    """Everything needed to rebuild a network. Checkpoints store it, so a later preset cannot break them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    input_size: tuple[PositiveInt, PositiveInt]
    keep_aspect: bool = True
    enlarge: bool = True
    """Whether an image with fewer pixels than `input_size` is enlarged to it."""
    depth_stride: PositiveInt = 1
    """The depth branch reads every n-th pixel."""

    def size_for(self, width: int, height: int, detail: float = 1.0) -> tuple[int, int]:
        """The input size for an image: as many pixels as `input_size`, in the image's own proportions.

        `detail` then multiplies both sides.
        """
        if not self.keep_aspect:
            return self.input_size
        scale = math.sqrt(math.prod(self.input_size) / (width * height))
        scale = detail * (scale if self.enlarge else min(scale, 1)) / SIZE_STEP
        return SIZE_STEP * max(1, round(width * scale)), SIZE_STEP * max(1, round(height * scale))


class Card(BaseModel):
    """`config` holds the input size and the classes."""

    format_version: int = FORMAT_VERSION
    network: NetworkName
    preset: str
    config: dict[str, Any]
    data: list[str] = []
    terms: str = ""
    steps: int = 0
    int8_ranges: Int8Ranges = {}
    """See `int8`. Empty if the network is to run in floating point."""


def read_card(path: Path) -> Card:
    if not path.is_file():
        raise PerceptionError(f"weights file {path} does not exist")
    try:
        with safe_open(path, "numpy") as file:
            fields = json.loads(file.metadata()[METADATA_KEY])
        if fields["format_version"] > FORMAT_VERSION:
            raise PerceptionError(f"weights file {path} is from a newer rgbd_perception: upgrade this one")
        return Card.model_validate(fields)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise PerceptionError(f"weights file {path} is damaged, or is not an rgbd_perception checkpoint") from error


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint file as it was when opened, even if a training run replaces it later."""

    path: Path
    card: Card
    content: bytes

    @staticmethod
    def open(path: Path, expected: NetworkName) -> Checkpoint:
        card = read_card(path)
        if card.network != expected:
            raise PerceptionError(f"weights file {path} holds {card.network}, where {expected} is needed")
        return Checkpoint(path, card, path.read_bytes())

    def __deepcopy__(self, _memo: object) -> Checkpoint:
        """It never changes, and copying its thousands of INT8 ranges would slow a first start."""
        return self

    @cached_property
    def digest(self) -> str:
        """It differs if the weights or the card do."""
        return hashlib.sha256(self.content + self.card.model_dump_json().encode()).hexdigest()

    @cached_property
    def inputs(self) -> NetworkConfig:
        return NetworkConfig(
            **{key: value for key, value in self.card.config.items() if key in NetworkConfig.model_fields}
        )
