"""What comes out of the pipeline."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

MATURITIES = ("immature", "semi_mature", "mature")
TOMATO_CLASSES = tuple(f"{maturity}_{view}" for maturity in MATURITIES for view in ("visible", "occluded"))
RICE_CLASSES = ("background", "spike", "straw")
BACKGROUND, SPIKE, STRAW = range(3)
FRUIT_STATES = ("seen", "unseen", "gone", "failed")
CANOPY_STATES = ("unknown", "standing", "lodged", "cut")
OCCLUDED_ABOVE = 0.2
"""A fruit is occluded when more than this share of its whole outline is hidden."""


def _column(*shape: int, unknown: Any = None) -> Any:
    return field(default=None, metadata={"shape": shape, "unknown": unknown})


@dataclass(frozen=True)
class Tomatoes:
    """Fruit as parallel arrays, a row each. Columns that are left out are filled with NaN, "", 0 or False."""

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
    """Of the sphere with the same volume."""
    ids: np.ndarray = _column(unknown="")
    steady: np.ndarray = _column(unknown=False)
    """Whether its track has found the fruit in the same place for several frames."""
    ripeness: np.ndarray = _column(unknown=np.nan)
    """From 0 for green to 1 for deep red."""
    stems: np.ndarray = _column(3, unknown=np.nan)
    """A unit vector from the centre towards the stem, in the frame of `positions_m`; NaN when unsure."""
    why_not: np.ndarray = _column(unknown="")
    """The first reason why it is not offered for picking."""
    offered: np.ndarray = _column(unknown=False)
    approaches: np.ndarray = _column(3, unknown=np.nan)
    """The unit vector along which a gripper can move in; NaN if no way is free."""
    spans_m: np.ndarray = _column(unknown=np.nan)
    """The longest axis, which in plum and beef fruit is more than the diameter."""
    failures: np.ndarray = _column(unknown=0)
    """How often the arm has reported a failed pick."""

    def __post_init__(self) -> None:
        count = 0 if self.boxes_xyxy is None else len(self.boxes_xyxy)
        for column in fields(self):
            unknown = column.metadata["unknown"]
            if getattr(self, column.name) is None and (unknown is not None or count == 0):
                shape = count, *_ROW_SHAPES[column.name]
                object.__setattr__(self, column.name, np.full(shape, 0.0 if unknown is None else unknown))
        self._check(_ROW_SHAPES)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray) -> Tomatoes:
        some = object.__new__(Tomatoes)
        vars(some).update({name: column[rows] for name, column in vars(self).items()})
        some._check(("scores",))
        return some

    def with_columns(self, **columns: np.ndarray) -> Tomatoes:
        """As `dataclasses.replace`, but it checks the new columns alone. A frame makes about ten such copies."""
        copy = object.__new__(Tomatoes)
        vars(copy).update(vars(self), **columns)
        copy._check(columns)
        return copy

    def with_rows(self, rows: np.ndarray, **values: Any) -> Tomatoes:
        """A copy, in which these rows of the named columns have new values."""
        columns = {name: getattr(self, name).copy() for name in values}
        for name, column in columns.items():
            column[rows] = values[name]
        return self.with_columns(**columns)

    def _check(self, names: Iterable[str]) -> None:
        columns, count = vars(self), 0 if self.boxes_xyxy is None else len(self.boxes_xyxy)
        for name in names:
            if (shape := np.asarray(columns[name]).shape) != (count, *_ROW_SHAPES[name]):
                raise ValueError(f"{name} has shape {shape}, not {(count, *_ROW_SHAPES[name])}")

    def without_positions(self, rows: np.ndarray) -> Tomatoes:
        return self.with_rows(rows, positions_m=np.nan, covariances_m2=np.nan, diameters_m=np.nan, spans_m=np.nan)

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


_ROW_SHAPES = {column.name: column.metadata["shape"] for column in fields(Tomatoes)}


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
class Canopy:
    """The rice crop as square cells of a grid, a row each, in a frame with z up."""

    cell_m: float
    centres_xy_m: np.ndarray
    bottoms_m: np.ndarray
    """The height of the grain's lower edge; NaN where the cell has no grain, or depth does not tell."""
    tops_m: np.ndarray
    states: np.ndarray
    """Indices into CANOPY_STATES."""
    covers: np.ndarray
    """The share of each cell that spikes cover."""

    def __len__(self) -> int:
        return len(self.states)


@dataclass(frozen=True)
class FruitMap:
    """Remembered fruit, a row each, in the fixed frame."""

    ids: np.ndarray
    positions_m: np.ndarray
    covariances_m2: np.ndarray
    diameters_m: np.ndarray
    ripeness: np.ndarray
    classes: np.ndarray
    """Indices into TOMATO_CLASSES."""
    scores: np.ndarray
    states: np.ndarray
    """Indices into FRUIT_STATES."""

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class Result:
    """What one frame gave. None means that nothing looked; an empty table means that nothing was there."""

    tomatoes: Tomatoes | None = None
    pick_targets: Tomatoes | None = None
    """Nearest first. None without depth or calibration, unless the map still places a fruit."""
    rice_mask: np.ndarray | None = None
    """Indices into RICE_CLASSES, at the source's size."""
    spikes: Spikes | None = None
    clean: np.ndarray | None = None
    """The colour image without highlights, if asked for."""
    stage_ms: dict[str, float] = field(default_factory=dict)
    grasps: Tomatoes | None = None
    """The pick targets that have a free way in, best first."""
    canopy: Canopy | None = None
    fault: str | None = None
    """Why this frame's fruit cannot be trusted enough to offer any, as a sentence with the cause and the fix."""
