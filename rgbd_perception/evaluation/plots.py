"""What an evaluation found, and its plots."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rgbd_perception.errors import PerceptionError


@dataclass(frozen=True)
class Curves:
    x_label: str
    y_label: str
    lines: dict[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Confusion:
    """Rows are the truth, and columns what was found."""

    rows: Sequence[str]
    columns: Sequence[str]
    counts: np.ndarray


class WorstFrames:
    """Keeps the way to draw each of the six frames that went worst."""

    def __init__(self) -> None:
        self.frames: list[tuple[float, str, Callable[[], np.ndarray]]] = []

    def offer(self, badness: float, title: str, draw: Callable[[], np.ndarray]) -> None:
        self.frames = sorted([*self.frames, (badness, title, draw)], key=lambda frame: -frame[0])[:6]


@dataclass(frozen=True)
class Scores:
    figures: dict[str, float | None]
    """None where the data holds nothing to measure."""
    plots: dict[str, Curves | Confusion | WorstFrames] = field(default_factory=dict)


def save_plots(scores: Scores, folder: Path) -> None:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise PerceptionError('plots need matplotlib: pip install ".[train]" in the checkout') from None
    for name, plot in scores.plots.items():
        wide = isinstance(plot, WorstFrames) or (isinstance(plot, Confusion) and len(plot.columns) > 8)
        figure = Figure((16, 11) if wide else (6, 4.5), layout="constrained")
        if isinstance(plot, WorstFrames):
            for place, (_, title, draw) in enumerate(plot.frames, 1):
                axes = figure.add_subplot(2, 3, place, xticks=[], yticks=[])
                axes.imshow(draw())
                axes.set_title(title, parse_math=False)
        elif isinstance(plot, Curves):
            axes = figure.subplots()
            for label, (x, y) in plot.lines.items():
                axes.plot(x, y, label=label)
            axes.set(xlabel=plot.x_label, ylabel=plot.y_label)
            axes.grid(alpha=0.3)
            if plot.lines:
                axes.legend()
        else:
            axes = figure.subplots()
            axes.imshow(plot.counts / np.maximum(plot.counts.sum(axis=1, keepdims=True), 1), cmap="Blues", vmax=1.6)
            for (row, column), count in () if wide else np.ndenumerate(plot.counts):
                axes.text(column, row, f"{count:,}", ha="center", va="center")
            axes.set_xticks(range(len(plot.columns)), plot.columns, rotation=90 * wide, parse_math=False)
            axes.set_yticks(range(len(plot.rows)), plot.rows, parse_math=False)
            axes.set(xlabel="found", ylabel="truth")
        figure.savefig(folder / f"{name}.png", dpi=120)
