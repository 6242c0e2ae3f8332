"""What every format is read into."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

TOO_HIDDEN = 0.8
"""Finding a fruit that is more hidden than this is neither asked for nor punished."""
UNLABELLED = 255
"""The value of a mask's pixel that may be any class."""
IGNORE = "__ignore__"
"""LabelMe's name for a region that is neither taught nor scored."""


@dataclass(frozen=True)
class Box:
    name: str
    xyxy: tuple[float, ...]
    occluded: bool | None = None
    ignored: bool = False
    outlines: tuple[np.ndarray, ...] = ()
    """Polygons of (points, 2)."""
    holes: tuple[np.ndarray, ...] = ()
    """Polygons that are cut out of those."""
    traced: bool = True
    """The outlines follow what is visible. A drawn ellipse takes in the hidden part too."""
    ripeness: float | None = None
    stem: tuple[float, ...] | None = None
    """A unit vector in the optical frame."""


@dataclass(frozen=True)
class Legend:
    """What a mask's pixels mean."""

    names: tuple[str, ...]
    """Of the values from 0 up."""
    colors: tuple[tuple[int, ...], ...] = ()
    """The RGB of each, where masks are coloured."""


@dataclass(frozen=True)
class Labels:
    """Of one photo."""

    boxes: list[Box] = field(default_factory=list)
    size: tuple[int, int] | None = None
    """The image size that the labelling tool saw, if it says."""
    relative: bool = False
    """Coordinates are shares of the image's width and height."""
    mask: Path | None = None
    """Where the image with a class for each pixel should be."""
    legend: Legend | None = None
    fault: str | None = None
    """Why they cannot be used. It is raised when the photo is read, so that every bad file gets named."""
