"""The lines of detections.jsonl, and of a simulated folder's truth.jsonl."""

from __future__ import annotations

from typing import Any

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import MATURITIES, Tomatoes


def to_record(frame: RgbdFrame, tomatoes: Tomatoes | None) -> dict[str, Any]:
    """`tomatoes` is None when nothing looked for them."""
    record: dict[str, Any] = {"frame": frame.name, "stamp_ns": frame.stamp_ns, "tomatoes": None}
    if tomatoes is not None:
        maturities, occluded, located = tomatoes.maturities, tomatoes.occluded, tomatoes.located
        record["tomatoes"] = [
            {
                "id": str(tomatoes.ids[row]) or None,
                "box_xyxy": np.round(tomatoes.boxes_xyxy[row], 1).tolist(),
                "score": round(float(tomatoes.scores[row]), 4),
                "maturity": MATURITIES[maturities[row]],
                "occluded": bool(occluded[row]),
                "position_m": np.round(tomatoes.positions_m[row], 4).tolist() if located[row] else None,
                "diameter_m": round(float(tomatoes.diameters_m[row]), 4) if located[row] else None,
            }
            for row in range(len(tomatoes))
        ]
    return record
