"""Where a data set is, and how to read it."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PositiveFloat

from rgbd_perception.networks.outputs import MATURITY_CUTS


def _rising(cuts: tuple[float, float]) -> tuple[float, float]:
    if not 0 < cuts[0] < cuts[1] < 1:
        raise ValueError("must be two rising numbers between 0 and 1")
    return cuts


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
    ripened: Annotated[float, Field(ge=0, le=1)] = 0
    """The share of a segmenter's crops that are recoloured to the gold of ripe straw."""
    windrows: float = Field(0, ge=0, le=1)
    """The share of a segmenter's crops that get a band of loose straw."""
    maturity_by_hue: bool | Literal["only"] = False
    """Also teach each fruit's ripeness from the hue of its skin, lined up with this data's labels.

    With `only`, hue overrules each label. That is for labels so uneven that a network would learn them by heart.
    """
    cuts: Annotated[tuple[float, float], AfterValidator(_rising)] = MATURITY_CUTS
    """The ripeness at which this data's labeller calls a fruit semi-mature, and mature."""
    tinted: bool = False
    """The photos were taken under coloured lamps, so they cannot teach what a neutral light looks like."""
    stems: Path | None = None
    """A CSV file of stem directions; see `stems.StemLabels`."""
