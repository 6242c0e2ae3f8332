"""The report's charts, as inline SVG."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rgbd_perception.overlay import CANOPY_COLORS, MATURITY_COLORS
from rgbd_perception.report.canopy_profile import LODGED, STANDING, CanopyProfile, Station
from rgbd_perception.results import MATURITIES

FILLS = [f'fill="rgb{color}"' for color in MATURITY_COLORS]
PX_PER_M = 300
BIN_MM = 5
PLOT_LEFT, PLOT_TOP, PLOT_WIDTH, PLOT_HEIGHT = 55, 10, 800, 140
WIDEST_BAR_PX = 8
MOST_STEPS = 7
MOST_POINTS = 400
"""A longer pass is plotted as means of neighbouring frames."""


def dot(maturity: int) -> str:
    return f'<svg width="16" height="12"><circle cx="6" cy="6" r="5" {FILLS[maturity]}/></svg>'


def _drawing(width: float, height: float, shapes: list[str], caption: str) -> str:
    size = f'width="{width:.0f}" height="{height:.0f}"'
    return (
        f'<p>{caption}</p><div class="wide"><svg role="img" aria-label="{caption}" {size}>{"".join(shapes)}</svg></div>'
    )


def _text(x: float, y: float, text: object, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{text}</text>'


def _rule(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<line x1="{x1:.0f}" y1="{y1:.0f}" x2="{x2:.0f}" y2="{y2:.0f}"/>'


def size_histogram(diameters_m: np.ndarray, maturities: np.ndarray) -> str:
    bins = (1000 * diameters_m // BIN_MM).astype(int)
    counts = np.zeros((np.ptp(bins) + 1, len(MATURITIES)), int)
    np.add.at(counts, (bins - bins.min(), maturities), 1)
    shapes, scale = [], 130 / counts.sum(axis=1).max()
    for column, stack in enumerate(counts):
        x, tops = 15 + 40 * column, 150 - stack.cumsum() * scale
        for fill, top, count in zip(FILLS, tops, stack, strict=True):
            shapes += [f'<rect x="{x}" y="{top:.1f}" width="38" height="{count * scale:.1f}" {fill}/>'] * bool(count)
        shapes += [_text(x + 19, tops[-1] - 4, stack.sum() or ""), _text(x, 167, BIN_MM * (bins.min() + column))]
    return _drawing(40 * len(counts) + 30, 172, shapes, "Fruit by diameter in millimetres.")


def row_map(along_m: np.ndarray, heights_m: np.ndarray, diameters_m: np.ndarray, maturities: np.ndarray) -> str:
    lefts, tops = 25 + PX_PER_M * along_m, 25 + PX_PER_M * (heights_m.max() - heights_m)
    bottom, shapes = tops.max() + 25, []
    for mark_m in np.arange(0, along_m.max(), 0.5):
        x = 25 + PX_PER_M * mark_m
        shapes += [_rule(x, 0, x, bottom), _text(x, bottom + 14, f"{mark_m:g} m")]
    for x, y, diameter_m, maturity in zip(lefts, tops, diameters_m, maturities, strict=True):
        shapes.append(
            f'<circle cx="{x:.0f}" cy="{y:.0f}" r="{PX_PER_M * diameter_m / 2:.1f}" {FILLS[maturity]}>'
            f"<title>{MATURITIES[maturity]}, {1000 * diameter_m:.0f} mm</title></circle>"
        )
    return _drawing(lefts.max() + 25, bottom + 20, shapes, "The hanging fruit, from the side and to scale.")


class _Axis(NamedTuple):
    ticks: np.ndarray
    unit: str

    @staticmethod
    def spanning(low: float, high: float, unit: str) -> _Axis:
        """With about MOST_STEPS round ticks, or fewer."""
        high = max(high, low + 0.01)
        least_step = (high - low) / MOST_STEPS
        step = min(
            step for step in 10 ** np.floor(np.log10(least_step)) * np.array([1, 2, 5, 10]) if step >= least_step
        )
        return _Axis(step * np.arange(np.floor(low / step), np.ceil(high / step) + 1), unit)

    def place(self, values: np.ndarray, first_px: float, last_px: float) -> np.ndarray:
        return np.interp(values, self.ticks[[0, -1]], (first_px, last_px))


def _bar_chart(x_axis: _Axis, y_axis: _Axis, bars: np.ndarray, color: tuple[int, ...], caption: str) -> str:
    """`bars` has rows of x, low and high. One with NaN leaves a gap."""
    across, down = (PLOT_LEFT, PLOT_LEFT + PLOT_WIDTH), (PLOT_TOP + PLOT_HEIGHT, PLOT_TOP)
    shapes = []
    for tick, x in zip(x_axis.ticks, x_axis.place(x_axis.ticks, *across), strict=True):
        shapes += [_rule(x, down[0], x, down[1]), _text(x, down[0] + 16, f"{tick:g}{x_axis.unit}")]
    for tick, y in zip(y_axis.ticks, y_axis.place(y_axis.ticks, *down), strict=True):
        shapes += [_rule(across[0], y, across[1], y), _text(across[0] - 8, y + 4, f"{tick:g}{y_axis.unit}", "end")]
    known = bars[np.isfinite(bars).all(axis=1)]
    places = zip(x_axis.place(known[:, 0], *across), y_axis.place(known[:, 1:], *down), strict=True)
    path = "".join(f"M{x:.1f} {low + 1:.1f}V{high - 1:.1f}" for x, (low, high) in places)
    width_px = min(PLOT_WIDTH / len(bars) + 1, WIDEST_BAR_PX)
    shapes.append(f'<path d="{path}" stroke="rgb{color}" stroke-width="{width_px:.1f}"/>')
    return _drawing(across[1] + 30, down[0] + 22, shapes, caption)


def canopy_charts(profile: CanopyProfile) -> str:
    stations = np.ma.masked_invalid(np.reshape(profile.stations, (-1, len(Station._fields))))
    if not stations[:, 1].count():
        return ""
    if not profile.has_travelled:
        stations[:, 0] = np.arange(len(stations))
    groups = np.array_split(stations, min(len(stations), MOST_POINTS))
    x, bottoms_m, tops_m, lodged = np.array([group.mean(axis=0).filled(np.nan) for group in groups]).T
    unit, along = (" m", "by distance travelled") if profile.has_travelled else ("", "by frame")
    x_axis = _Axis.spanning(0, x.max(), unit)
    heights = _bar_chart(
        x_axis,
        _Axis.spanning(min(np.nanmin(bottoms_m), 0), np.nanmax(tops_m), " m"),
        np.column_stack([x, bottoms_m, tops_m]),
        CANOPY_COLORS[STANDING],
        f"The grain from its bottom to its top, as the median of the cells in view, {along}.",
    )
    return heights + _bar_chart(
        x_axis,
        _Axis.spanning(0, 100, "%"),
        np.column_stack([x, np.zeros_like(x), 100 * lodged]),
        CANOPY_COLORS[LODGED],
        f"The share of the crop in view that is lodged, {along}.",
    )
