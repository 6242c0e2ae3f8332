"""What comes out of the pipeline."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

MATURITIES = ("immature", "semi_mature", "mature")
TOMATO_CLASSES = tuple(f"{maturity}_{view}" for maturity in MATURITIES for view in ("visible", "occluded"))
RICE_CLASSES = ("background", "spike", "straw")
BACKGROUND, SPIKE, STRAW = range(3)
OCCLUDED_ABOVE = 0.2
"""A fruit is occluded when more than this share of its whole outline is hidden."""


def _column(*shape: int, unknown: Any = None) -> Any:
    return field(default=None, metadata={"shape": shape, "unknown": unknown})


@dataclass(frozen=True)
class Tomatoes:
    """Fruit as parallel arrays, a row each. Columns that are left out are filled with NaN, "" or False."""

    boxes_xyxy: np.ndarray = _column(4)
    """The visible part, in source pixels; the first pixel spans 0 to 1."""
    scores: np.ndarray = _column()
    """Confidence that this is a tomato."""
    maturity_probs: np.ndarray = _column(len(MATURITIES))
    occluded_probs: np.ndarray = _column()
    positions_m: np.ndarray = _column(3, unknown=np.nan)
    """The centre of the whole fruit."""
    covariances_m2: np.ndarray = _column(3, 3, unknown=np.nan)
    diameters_m: np.ndarray = _column(unknown=np.nan)
    ids: np.ndarray = _column(unknown="")
    steady: np.ndarray = _column(unknown=False)
    """Whether its track has found the fruit in the same place for several frames."""

    def __post_init__(self) -> None:
        count = 0 if self.boxes_xyxy is None else len(self.boxes_xyxy)
        for column in fields(self):
            shape, unknown = (count, *column.metadata["shape"]), column.metadata["unknown"]
            value = getattr(self, column.name)
            if value is None and (unknown is not None or count == 0):
                object.__setattr__(self, column.name, np.full(shape, 0.0 if unknown is None else unknown))
            elif np.shape(value) != shape:
                raise ValueError(f"{column.name} has shape {np.shape(value)}, not {shape}")

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray) -> Tomatoes:
        return Tomatoes(**{column.name: getattr(self, column.name)[rows] for column in fields(self)})

    @property
    def maturities(self) -> np.ndarray:
        """Indices into MATURITIES."""
        return self.maturity_probs.argmax(axis=1)

    @property
    def occluded(self) -> np.ndarray:
        return self.occluded_probs > 0.5

    @property
    def classes(self) -> np.ndarray:
        """Indices into TOMATO_CLASSES."""
        return 2 * self.maturities + self.occluded

    @property
    def located(self) -> np.ndarray:
        """Which fruit have a position that can be trusted."""
        return np.isfinite(self.diameters_m)


@dataclass(frozen=True)
class Spikes:
    """Rice spikes, or clumps of touching spikes, a row each."""

    centres_m: np.ndarray
    extents_m: np.ndarray
    """Along the axes of the frame that the centres are in."""
    covariances_m2: np.ndarray
    """How the spike's points spread around its centre."""

    def __len__(self) -> int:
        return len(self.centres_m)


@dataclass(frozen=True)
class Result:
    """What one frame gave. None means that nothing looked; an empty table means that nothing was there."""

    tomatoes: Tomatoes | None = None
    pick_targets: Tomatoes | None = None
    """Nearest first. None without depth or calibration."""
    rice_mask: np.ndarray | None = None
    """Indices into RICE_CLASSES, at the source's size."""
    spikes: Spikes | None = None
    clean: np.ndarray | None = None
    """The colour image without highlights, if asked for."""
    stage_ms: dict[str, float] = field(default_factory=dict)
