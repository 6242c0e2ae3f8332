"""fruit.csv: a row for each fruit of a tracked run."""

from __future__ import annotations

import csv
from pathlib import Path

import numpy as np

from rgbd_perception.report.census import grams, maturities
from rgbd_perception.results import FRUIT_STATES, MATURITIES, FruitMap

COLUMNS = ("id", "x_m", "y_m", "z_m", "diameter_m", "ripeness", "maturity", "grams", "state")


def _cells(values: np.ndarray, digits: int) -> list[str]:
    return ["" if np.isnan(value) else f"{value:.{digits}f}" for value in values]


def write_fruit_table(path: Path, fruit: FruitMap) -> None:
    """What is unknown is left empty."""
    columns = (
        fruit.ids,
        *(_cells(axis, 4) for axis in fruit.positions_m.T),
        _cells(fruit.diameters_m, 4),
        _cells(fruit.ripeness, 3),
        [MATURITIES[maturity] for maturity in maturities(fruit)],
        _cells(grams(fruit), 1),
        [FRUIT_STATES[state] for state in fruit.states],
    )
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([COLUMNS, *zip(*columns, strict=True)])
