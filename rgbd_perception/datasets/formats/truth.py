"""A frame folder's truth.jsonl, which has the lines of detections.jsonl."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from rgbd_perception.datasets.formats import files
from rgbd_perception.datasets.formats.labels import TOO_HIDDEN, Box, Labels


def read_truth(path: Path) -> dict[str, Labels]:
    """By frame name."""
    with files.parsing(path):
        records = map(json.loads, filter(None, files.read_lines(path)))
        return {record["frame"]: Labels([_box(tomato) for tomato in record["tomatoes"]]) for record in records}


def _box(tomato: dict[str, Any]) -> Box:
    ripeness, stem = tomato.get("ripeness"), tomato.get("stem")
    return Box(
        tomato["maturity"],
        tuple(map(float, tomato["box_xyxy"])),
        occluded=files.flag(tomato["occluded"]),
        ignored=float(tomato.get("hidden", 0)) > TOO_HIDDEN,
        ripeness=None if ripeness is None else float(ripeness),
        stem=tuple(map(float, stem)) if stem else None,
    )
