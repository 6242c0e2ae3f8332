"""A run's census as one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import html
from collections.abc import Sequence

import numpy as np

from rgbd_perception.image_files import encode_image
from rgbd_perception.report.census import Census, grams, maturities
from rgbd_perception.report.drawings import canopy_charts, dot, row_map, size_histogram
from rgbd_perception.report.ripeness_strip import RipenessStrip
from rgbd_perception.results import MATURITIES, FruitMap

STYLE = """body{font:16px/1.5 system-ui,sans-serif;max-width:60em;margin:2em auto;padding:0 1em;color:#222}
h2{margin:1.5em 0 .3em}table{border-collapse:collapse}p{margin:.3em 0}.wide{overflow-x:auto}
td,th{padding:.25em 1.5em .25em 0;text-align:left;border-bottom:1px solid #ddd;overflow-wrap:anywhere}
svg{font-size:13px}circle,rect{stroke:#222;stroke-width:.7}line{stroke:#ddd}
figure{display:inline-block;margin:.3em .3em .3em 0;text-align:center;line-height:1.2}figure img{display:block}"""


def to_page(census: Census, source: str, z_is_up: bool) -> str:
    """`z_is_up` says that the fruit's positions are in a robot's frame, and not in an optical one."""
    fruit = census.hanging
    sized = np.isfinite(fruit.diameters_m)
    sections = {
        "Warnings": "".join(f"<p>{html.escape(fault[0].upper() + fault[1:])}</p>" for fault in census.faults),
        "Tomatoes": _totals(fruit),
        "Ripeness": _strip(census.strip, fruit),
        **_along_the_row(fruit, z_is_up),
        "Sizes": size_histogram(fruit.diameters_m[sized], maturities(fruit)[sized]) if sized.any() else "",
        "Why fruit were not offered": _table(
            ("Reason", "Sightings"), [(html.escape(why), str(count)) for why, count in census.reasons.most_common()]
        ),
        "Rice along the pass": canopy_charts(census.canopy),
        "Rice cover": _table(("Class", "Share of the image"), [(k, f"{v:.1%}") for k, v in census.cover.items()]),
        "Slowest frames": _table(("Frame", "Time"), [(html.escape(n), f"{ms:.0f} ms") for ms, n in census.slowest]),
    }
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<link rel="icon" href="data:,"><title>Harvest report</title><style>{STYLE}</style>\n'
        f"<h1>Harvest report</h1><p>{html.escape(source)}: {census}</p>\n"
        + "".join(f"<h2>{title}</h2>{body}\n" for title, body in sections.items() if body)
    )


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = ["".join(f"<th>{head}" for head in heads), *("".join(f"<td>{cell}" for cell in row) for row in rows)]
    return f"<table>{''.join(f'<tr>{line}' for line in lines)}</table>" if rows else ""


def _kilograms(weights_g: np.ndarray) -> str:
    """A fruit without a size is taken to weigh as much as the others do on average."""
    known = weights_g[np.isfinite(weights_g)]
    if not len(known):
        return "unknown" if len(weights_g) else "0 kg"
    return f"{len(weights_g) * known.mean() / 1000:.2f} kg"


def _totals(fruit: FruitMap) -> str:
    rows = []
    for index, name in enumerate(MATURITIES):
        chosen = maturities(fruit) == index
        sizes_m = fruit.diameters_m[chosen & np.isfinite(fruit.diameters_m)]
        median = f"{1000 * np.median(sizes_m):.0f} mm" if len(sizes_m) else "unknown"
        rows.append((dot(index) + name, str(chosen.sum()), median, _kilograms(grams(fruit)[chosen])))
    return _table(("Maturity", "Fruit", "Median diameter", "Estimated weight"), rows if fruit else [])


def _strip(strip: RipenessStrip, fruit: FruitMap) -> str:
    figures = []
    for example in strip.examples:
        jpeg = base64.b64encode(encode_image(example.picture, ".jpg")).decode()
        dial = np.floor(100 * example.ripeness) / 100  # Rounded down, so that this fruit passes its own value.
        as_ripe = np.sum(fruit.ripeness >= dial)
        figures.append(
            f'<figure><img alt="A fruit of ripeness {dial:.2f}" src="data:image/jpeg;base64,{jpeg}">'
            f"<figcaption><b>{dial:.2f}</b><br><small>{as_ripe} fruit</small></figcaption></figure>"
        )
    advice = (
        "<p>Find the greenest fruit that you would pick, and set <code>min_ripeness</code> to its value. "
        "Under each value is the number of hanging fruit that are at least that ripe.</p>"
    )
    return advice + "".join(figures) if figures else ""


def side_view(positions_m: np.ndarray, z_is_up: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each fruit's distance along the row from the first one, and its height. The row may run at any heading."""
    x, y, z = positions_m.T
    level, heights_m = (np.column_stack([x, y]), z) if z_is_up else (np.column_stack([x, z]), -y)
    direction = np.linalg.svd(level - level.mean(axis=0), full_matrices=False)[2][0]
    along_m = level @ direction * np.sign(direction[np.abs(direction).argmax()])
    return along_m - along_m.min(), heights_m


def _along_the_row(fruit: FruitMap, z_is_up: bool) -> dict[str, str]:
    placed = np.isfinite(fruit.positions_m).all(axis=1)
    if not placed.any():
        return {}
    along_m, heights_m = side_view(fruit.positions_m[placed], z_is_up)
    metres, ripe, weights_g = along_m.astype(int), maturities(fruit)[placed], grams(fruit)[placed]
    rows = []
    for metre in np.unique(metres):
        groups = [weights_g[(metres == metre) & (ripe == index)] for index in range(len(MATURITIES))]
        cells = [f"{len(group)} fruit, {_kilograms(group)}" for group in (*groups, np.concatenate(groups))]
        rows.append((f"{metre} to {metre + 1} m", *cells))
    heads = ("From the first fruit", *(dot(index) + name for index, name in enumerate(MATURITIES)), "All")
    return {
        "Each metre of row": _table(heads, rows),
        "Map of the row": row_map(along_m, heights_m, fruit.diameters_m[placed], ripe),
    }
