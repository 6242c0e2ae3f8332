"""Recipes: what to train, on which data, and how."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

from rgbd_perception.networks.cards import NetworkName


class DataSource(BaseModel):
    model_config = ConfigDict(extra="forbid")

    path: Path
    """A COCO file, a YOLO data.yaml or folder, a Pascal VOC folder or a frame folder."""
    split: str = "train"
    """Which images of a YOLO data.yaml."""
    depth: Path | None = None
    """A folder with NAME.png for each photo: aligned 16-bit millimetres."""
    exclude: list[str] = []
    """Patterns of file names to leave out, such as those whose labels are poor."""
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
    """Give the photos plausible depth, so that having depth does not tell real from simulated."""
    from_above: bool = False
    """The photos look straight down, so they may be trained any way up."""
    maturity_by_hue: bool = False
    """Also teach the maturity that this data's labels give to such hues on the whole."""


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
    seed: int = Field(0, ge=0)
    terms: str = ""
    data: list[DataSource] = Field(min_length=1)
