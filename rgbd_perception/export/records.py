"""The lines of detections.jsonl, and of a simulated folder's truth.jsonl."""

from __future__ import annotations

from typing import Any

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import CANOPY_STATES, MATURITIES, Canopy, Result, Spikes, Tomatoes


def _rounded(values: np.ndarray, digits: int = 4) -> list[Any]:
    """A number or a list for each row, and None for a row that is unknown: JSON has no NaN."""
    known = np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
    rows = values.astype(float).round(digits).tolist()
    return [row if is_known else None for row, is_known in zip(rows, known.tolist(), strict=True)]


def _rows(**columns: list[Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _fruit_columns(tomatoes: Tomatoes) -> dict[str, list[Any]]:
    return {
        "id": [name or None for name in tomatoes.ids.tolist()],
        "box_xyxy": _rounded(tomatoes.boxes_xyxy, 1),
        "score": _rounded(tomatoes.scores),
        "maturity": [MATURITIES[maturity] for maturity in tomatoes.maturities],
        "occluded": tomatoes.occluded.tolist(),
        "position_m": _rounded(np.where(tomatoes.located[:, None], tomatoes.positions_m, np.nan)),
        "diameter_m": _rounded(tomatoes.diameters_m),
        "ripeness": _rounded(tomatoes.ripeness),
        "stem": _rounded(tomatoes.stems),
    }


def _tomato_rows(tomatoes: Tomatoes) -> list[dict[str, Any]]:
    return _rows(
        **_fruit_columns(tomatoes),
        offered=tomatoes.offered.tolist(),
        why_not=[reason or None for reason in tomatoes.why_not.tolist()],
        approach=_rounded(tomatoes.approaches),
    )


def _spike_rows(spikes: Spikes) -> list[dict[str, Any]]:
    return _rows(position_m=_rounded(spikes.centres_m), size_m=_rounded(spikes.extents_m))


def _canopy_rows(canopy: Canopy) -> list[dict[str, Any]]:
    return _rows(
        x_m=_rounded(canopy.centres_xy_m[:, 0]),
        y_m=_rounded(canopy.centres_xy_m[:, 1]),
        bottom_m=_rounded(canopy.bottoms_m),
        top_m=_rounded(canopy.tops_m),
        state=[CANOPY_STATES[state] for state in canopy.states],
        cover=_rounded(canopy.covers),
    )


def to_record(frame: RgbdFrame, tomatoes: Tomatoes) -> dict[str, Any]:
    """The fields that a result shares with the simulator's truth."""
    return {"frame": frame.name, "stamp_ns": frame.stamp_ns, "tomatoes": _rows(**_fruit_columns(tomatoes))}


def result_record(frame: RgbdFrame, result: Result) -> dict[str, Any]:
    """A list is None where nothing looked, or nothing could."""
    record = {
        "frame": frame.name,
        "stamp_ns": frame.stamp_ns,
        "tomatoes": None if result.tomatoes is None else _tomato_rows(result.tomatoes),
        "fault": frame.blindness or result.fault,
    }
    if result.rice_mask is not None:
        record["spikes"] = None if result.spikes is None else _spike_rows(result.spikes)
        record["canopy"] = None if result.canopy is None else _canopy_rows(result.canopy)
    return record
