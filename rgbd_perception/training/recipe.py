"""Recipes: what to train, on which data, and how."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from rgbd_perception.datasets.source import DataSource
from rgbd_perception.networks.cards import NetworkName


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid")

    network: NetworkName
    preset: str = "compact"
    changes: dict[str, Any] = {}
    """To the fields of the network's configuration, such as `input_size`, or a segmenter's `classes`."""
    start: str = "shipped"
    """`shipped`, `imagenet`, `scratch`, or a checkpoint's path."""
    steps: PositiveInt
    batch: PositiveInt = 16
    crop: int = Field(256, ge=64, multiple_of=32)
    """The side of a training crop, in the network's pixels. A preset of fixed size ignores it."""
    optimizer: Literal["adamw", "muon"] = "adamw"
    """Muon learns more from each step of a long run."""
    learning_rate: PositiveFloat = 1e-3
    rate_factors: dict[str, float] = {}
    """Factors on the learning rate, by the start of a parameter's name. 0 freezes those layers."""
    weight_decay: float = Field(0.05, ge=0)
    perceptual_weight: float = Field(0.01, ge=0)
    """Of HRGAN's VGG16 loss. At 0, VGG16 is not downloaded."""
    detector: str = ""
    """For HRGAN: a detector whose loss on the corrected images counts too. `shipped`, `permissive` or a path."""
    seed: int = Field(0, ge=0)
    terms: str = ""
    remember: bool = True
    """When fine-tuning, keep what the data does not teach. See `remembering`."""
    data: list[DataSource] = Field(min_length=1)
    validation: list[DataSource] = []
    """Without any, some of the data's photos are set aside."""
