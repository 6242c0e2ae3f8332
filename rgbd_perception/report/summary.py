"""What a run saw in all, as a line of text and as a page."""

from __future__ import annotations

import heapq
import html
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import MATURITIES, RICE_CLASSES, Result

SLOWEST_KEPT = 5


class Summary:
    """A tracked fruit counts once, with the maturity and size that its track had last."""

    def __init__(self) -> None:
        self.frames = 0
        self._fruit: dict[object, tuple[int, float]] = {}
        self._cover = np.zeros(len(RICE_CLASSES))
        self._slowest: list[tuple[float, str]] = []

    def add(self, frame: RgbdFrame, result: Result) -> None:
        self.frames += 1
        if (tomatoes := result.tomatoes) is not None:
            for row, maturity in enumerate(tomatoes.maturities):
                key = tomatoes.ids[row] or (self.frames, row)
                known_m = self._fruit.get(key, (0, np.nan))[1]
                self._fruit[key] = (
                    maturity,
                    known_m if np.isnan(tomatoes.diameters_m[row]) else tomatoes.diameters_m[row],
                )
        if result.rice_mask is not None:
            sample = result.rice_mask[::4, ::4].ravel()
            self._cover += np.bincount(sample, minlength=len(RICE_CLASSES)) / sample.size
        self._slowest = heapq.nlargest(SLOWEST_KEPT, [*self._slowest, (result.stage_ms["total"], frame.name)])

    def __str__(self) -> str:
        counts = Counter(maturity for maturity, _ in self._fruit.values())
        fruit = ", ".join(f"{counts[index]} {name}" for index, name in enumerate(MATURITIES))
        return f"{self.frames} frames" + (f"; tomatoes: {fruit}" if counts else "")

    def html(self) -> str:
        fruit = []
        for index, name in enumerate(MATURITIES):
            sizes = np.array([diameter for maturity, diameter in self._fruit.values() if maturity == index])
            known = sizes[np.isfinite(sizes)]
            fruit.append((name, str(len(sizes)), f"{1000 * np.median(known):.0f} mm" if len(known) else "unknown"))
        cover = [
            (name, f"{total / self.frames:.1%}") for name, total in zip(RICE_CLASSES, self._cover, strict=True) if total
        ]
        return "\n".join(
            [
                '<!doctype html><html lang="en"><meta charset="utf-8"><title>Harvest report</title>',
                "<style>body{font-family:sans-serif;margin:2em}td,th{padding:.2em 1em;text-align:left}</style>",
                f"<h1>Harvest report</h1><p>{self}</p>",
                _table("Tomatoes", ("Maturity", "Fruit", "Median diameter"), fruit),
                _table("Rice cover", ("Class", "Share of the image"), cover),
                _table("Slowest frames", ("Frame", "Time"), [(name, f"{ms:.0f} ms") for ms, name in self._slowest]),
            ]
        )


def _table(title: str, heads: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    lines = ["".join(f"<th>{head}" for head in heads), *("".join(f"<td>{html.escape(c)}" for c in row) for row in rows)]
    return f"<h2>{title}</h2><table>{''.join(f'<tr>{line}' for line in lines)}</table>" if rows else ""
