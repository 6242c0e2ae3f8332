"""The report's charts, as inline SVG."""

from __future__ import annotations

import numpy as np

from rgbd_perception.overlay import CANOPY_COLORS, MATURITY_COLORS
from rgbd_perception.report.canopy_profile import LODGED, CanopyProfile
from rgbd_perception.results import MATURITIES

FILLS = [f'fill="rgb{color}"' for color in MATURITY_COLORS]
PX_PER_M = 300
BIN_MM = 5
PLOT_LEFT, PLOT_TOP, PLOT_WIDTH, PLOT_HEIGHT = 55, 10, 800, 140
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


def _ticks(low: float, high: float) -> np.ndarray:
    """Round numbers that span a range in at most eight steps."""
    span = max(high - low, 0.01)
    step = min(step for step in 10 ** np.floor(np.log10(span / 7)) * np.array([1, 2, 5, 10]) if span / step <= 7)
    return step * np.arange(np.floor(low / step), np.floor(low / step) + np.ceil(span / step) + 2)


def _band_chart(
    x: np.ndarray, lows: np.ndarray, highs: np.ndarray, units: tuple[str, str], color: str, caption: str
) -> str:
    """A bar from low to high at each x, so that a stretch without values is a gap."""
    known = np.isfinite(lows + highs)
    x_ticks, y_ticks = _ticks(x.min(), x.max()), _ticks(lows[known].min(), highs[known].max())
    right, bottom = PLOT_LEFT + PLOT_WIDTH, PLOT_TOP + PLOT_HEIGHT

    def across(values: np.ndarray) -> np.ndarray:
        return np.interp(values, x_ticks[[0, -1]], (PLOT_LEFT, right))

    def down(values: np.ndarray) -> np.ndarray:
        return np.interp(values, y_ticks[[0, -1]], (bottom, PLOT_TOP))

    shapes = []
    for tick, place in zip(x_ticks, across(x_ticks), strict=True):
        shapes += [_rule(place, PLOT_TOP, place, bottom), _text(place, bottom + 16, f"{tick:g}{units[0]}")]
    for tick, place in zip(y_ticks, down(y_ticks), strict=True):
        shapes += [_rule(PLOT_LEFT, place, right, place), _text(PLOT_LEFT - 5, place + 4, f"{tick:g}{units[1]}", "end")]
    bars = zip(across(x[known]), down(lows[known]), down(highs[known]), strict=True)
    path = "".join(f"M{place:.1f} {low + 1:.1f}V{high - 1:.1f}" for place, low, high in bars)
    shapes.append(f'<path d="{path}" stroke="{color}" stroke-width="{min(np.ptp(across(x)) / len(x) + 2, 30):.1f}"/>')
    return _drawing(right + 30, bottom + 22, shapes, caption)


def canopy_charts(profile: CanopyProfile) -> str:
    stations = np.ma.masked_invalid(np.reshape(profile.stations, (-1, 4)))
    if not stations[:, 1].count():
        return ""
    if not profile.has_travelled:
        stations[:, 0] = np.arange(len(stations))
    groups = np.array_split(stations, min(len(stations), MOST_POINTS))
    x, bottoms_m, tops_m, lodged = np.array([group.mean(axis=0).filled(np.nan) for group in groups]).T
    unit, along = (" m", "by distance travelled") if profile.has_travelled else ("", "by frame")
    heights = f"The grain from its bottom to its top, as the median of the cells in view, {along}."
    lodging = f"The share of the crop in view that is lodged, {along}."
    return _band_chart(x, bottoms_m, tops_m, (unit, " m"), f"rgb{CANOPY_COLORS[1]}", heights) + _band_chart(
        x, 0 * lodged, 100 * lodged, (unit, "%"), f"rgb{CANOPY_COLORS[LODGED]}", lodging
    )
