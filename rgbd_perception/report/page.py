"""A run's census as one HTML file that needs nothing else."""

from __future__ import annotations

import html
from collections.abc import Sequence

import numpy as np

from rgbd_perception.overlay import MATURITY_COLORS
from rgbd_perception.report.census import Census, Fruit
from rgbd_perception.results import MATURITIES

STYLE = """body{font:16px/1.5 system-ui,sans-serif;max-width:60em;margin:2em auto;padding:0 1em;color:#222}
h2{margin:1.5em 0 .3em}table{border-collapse:collapse}p{margin:.3em 0}.wide{overflow-x:auto}
td,th{padding:.25em 1.5em .25em 0;text-align:left;border-bottom:1px solid #ddd;overflow-wrap:anywhere}
svg{font-size:13px}circle,rect{stroke:#222;stroke-width:.7}line{stroke:#ddd}"""
FILLS = [f'fill="rgb{color}"' for color in MATURITY_COLORS]
PX_PER_M = 300
BIN_MM = 5


def to_page(census: Census, source: str, z_is_up: bool) -> str:
    fruit = census.fruit
    rows = []
    for index, name in enumerate(MATURITIES):
        sizes = np.array([each.diameter_m for each in fruit if each.maturity == index])
        known = sizes[np.isfinite(sizes)]
        dot = f'<svg width="16" height="12"><circle cx="6" cy="6" r="5" {FILLS[index]}/></svg>'
        rows.append((dot + name, str(len(sizes)), f"{1000 * np.median(known):.0f} mm" if len(known) else "unknown"))
    sections = {
        "Tomatoes": _table(("Maturity", "Fruit", "Median diameter"), rows if fruit else []),
        "Sizes": _histogram([each for each in fruit if np.isfinite(each.diameter_m)]),
        "Map of the row": _map([each for each in fruit if each.place_m is not None], z_is_up),
        "Rice cover": _table(("Class", "Share of the image"), [(k, f"{v:.1%}") for k, v in census.cover.items()]),
        "Slowest frames": _table(("Frame", "Time"), [(html.escape(n), f"{ms:.0f} ms") for ms, n in census.slowest]),
    }
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<link rel="icon" href="data:,"><title>Harvest report</title><style>{STYLE}</style>\n'
        f"<h1>Harvest report</h1><p>{html.escape(source)}: {census}</p>\n"
        + "".join(f"<h2>{title}</h2>{body}\n" for title, body in sections.items() if body)
    )


def _table(heads: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    lines = ["".join(f"<th>{head}" for head in heads), *("".join(f"<td>{cell}" for cell in row) for row in rows)]
    return f"<table>{''.join(f'<tr>{line}' for line in lines)}</table>" if rows else ""


def _drawing(width: float, height: float, shapes: list[str], caption: str) -> str:
    size = f'width="{width:.0f}" height="{height:.0f}"'
    return (
        f'<p>{caption}</p><div class="wide"><svg role="img" aria-label="{caption}" {size}>{"".join(shapes)}</svg></div>'
    )


def _histogram(fruit: list[Fruit]) -> str:
    if not fruit:
        return ""
    bins = np.array([int(1000 * each.diameter_m // BIN_MM) for each in fruit])
    counts = np.zeros((bins.max() - bins.min() + 1, len(MATURITIES)), int)
    np.add.at(counts, (bins - bins.min(), [each.maturity for each in fruit]), 1)
    shapes, scale = [], 130 / counts.sum(axis=1).max()
    for column, stack in enumerate(counts):
        x, tops = 15 + 40 * column, 150 - stack.cumsum() * scale
        for fill, top, count in zip(FILLS, tops, stack, strict=True):
            shapes += [f'<rect x="{x}" y="{top:.1f}" width="38" height="{count * scale:.1f}" {fill}/>'] * bool(count)
        shapes.append(f'<text x="{x + 19}" y="{tops[-1] - 4:.0f}" text-anchor="middle">{stack.sum() or ""}</text>')
        shapes.append(f'<text x="{x}" y="167" text-anchor="middle">{BIN_MM * (bins.min() + column)}</text>')
    return _drawing(40 * len(counts) + 30, 172, shapes, "Fruit by diameter in millimetres.")


def _map(fruit: list[Fruit], z_is_up: bool) -> str:
    if not fruit:
        return ""
    x, y, z = np.array([each.place_m for each in fruit]).T
    along, down = (max(x, y, key=np.ptp), -z) if z_is_up else (x, y)
    left, top = (PX_PER_M * (values - values.min()) + 25 for values in (along, down))
    bottom, shapes = top.max() + 25, []
    for mark in np.arange(0, np.ptp(along), 0.5):
        place = 25 + PX_PER_M * mark
        shapes.append(f'<line x1="{place:.0f}" x2="{place:.0f}" y1="0" y2="{bottom:.0f}"/>')
        shapes.append(f'<text x="{place:.0f}" y="{bottom + 14:.0f}" text-anchor="middle">{mark:g} m</text>')
    for each, cx, cy in zip(fruit, left, top, strict=True):
        shapes.append(
            f'<circle cx="{cx:.0f}" cy="{cy:.0f}" r="{PX_PER_M * each.diameter_m / 2:.1f}" {FILLS[each.maturity]}>'
            f"<title>{MATURITIES[each.maturity]}, {1000 * each.diameter_m:.0f} mm</title></circle>"
        )
    return _drawing(
        left.max() + 25, bottom + 20, shapes, "The fruit that had a steady position, from the side and to scale."
    )
