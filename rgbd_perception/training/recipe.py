"""Recipes: what to train, on which data, and how."""

from __future__ import annotations

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from rgbd_perception.networks.checkpoint import NetworkName


class DataSource(BaseModel):
    model_config = ConfigDict(extra="forbid")

    path: Path
    """A COCO file, a YOLO data.yaml, a Pascal VOC folder or a frame folder."""
    credit: str = ""
    share: PositiveFloat = 1.0
    """How often it is drawn, relative to the other sources."""
    zoom: tuple[PositiveFloat, PositiveFloat] = (0.7, 1.3)
    """The range of sizes to train at, where 1 is how the network sees these images when it runs."""
    classes: dict[str, list[str]] = {}
    """For each of the data's class names that is not one of ours, which of ours it may be."""
    empty: bool = False
    """These images hold nothing that the network looks for, whatever their labels say."""
    green_is_straw: bool = False
    """These photos show only rice, so a green pixel that may be straw is straw."""
    invent_depth: bool = False
    """Give half of the photos a random surface as depth, so that having depth does not tell the sources apart."""


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid")

    network: NetworkName
    preset: str = "compact"
    start: str = "shipped"
    """`shipped`, `imagenet`, `scratch`, or a checkpoint's path."""
    steps: PositiveInt
    batch: PositiveInt = 16
    crop: int = Field(256, ge=64, multiple_of=32)
    """The side of a training crop, in the network's pixels. A preset of fixed size ignores it."""
    learning_rate: PositiveFloat = 1e-3
    rate_factors: dict[str, float] = {}
    """Factors on the learning rate, by the start of a parameter's name. 0 freezes those layers."""
    weight_decay: float = Field(0.05, ge=0)
    perceptual_weight: float = Field(0.01, ge=0)
    """Of HRGAN's VGG16 loss. At 0, VGG16 is not downloaded."""
    seed: int = Field(0, ge=0)
    terms: str = ""
    data: list[DataSource] = Field(min_length=1)
