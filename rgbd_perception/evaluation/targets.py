"""Scores what an arm would get, on simulated frames whose true positions are known."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import chi2

from rgbd_perception.datasets.formats.labels import TOO_HIDDEN
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.errors import PerceptionError
from rgbd_perception.evaluation.canopy import CanopyTally
from rgbd_perception.evaluation.metrics import figure, idf1, match_boxes
from rgbd_perception.evaluation.plots import Curves, Scores
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.pipeline import Pipeline
from rgbd_perception.results import OCCLUDED_ABOVE, Result, Tomatoes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.simulator.sensor import in_depth_view
from rgbd_perception.sources.folder import FolderSource
from rgbd_perception.targets.track import Tracker
from rgbd_perception.targets.track.smoothing import STEADY_FRAMES

WORKING_RANGE_M = (0.5, 1.5)
PARTLY_HIDDEN_UP_TO = 0.6
ON_TARGET_M = 0.02


def median_depth_position(box_xyxy: np.ndarray, frame: RgbdFrame) -> np.ndarray:
    """The usual method, as a baseline: the box's centre, at the median of its depth."""
    assert frame.depth_m is not None and frame.camera is not None
    x1, y1, x2, y2 = box_xyxy.round().astype(int)
    depth_m = frame.depth_m[y1:y2, x1:x2]
    return frame.camera.rays((box_xyxy[:2] + box_xyxy[2:]) / 2 - 0.5) * np.median(depth_m[depth_m > 0])


class TomatoTally:
    plotted = ("visible", "hidden")

    def __init__(self, reach_m: float) -> None:
        self._reach_m = reach_m
        self.values: defaultdict[str, list[float]] = defaultdict(list)
        self._matches: list[tuple[Any, Any]] = []
        self._ever_offered: defaultdict[Any, bool] = defaultdict(bool)
        self._frames_with_depth: Counter[Any] = Counter()
        self._true_boxes = self._found_boxes = 0

    def add(self, frame: RgbdFrame, record: dict[str, Any], result: Result) -> None:
        truth, scene, found, picks = (
            record["tomatoes"],
            record["scene"],
            result.tomatoes,
            result.pick_targets or Tomatoes(),
        )
        assert found is not None

        def column(key: str, *shape: int) -> np.ndarray:
            return np.array([fruit[key] for fruit in truth]).reshape(-1, *shape)

        centres, hidden, values = column("position_m", 3), column("hidden"), self.values
        rows, columns = match_boxes(column("box_xyxy", 4).astype(float), found.boxes_xyxy)
        counted = hidden <= TOO_HIDDEN
        self._matches += [
            ((scene, truth[r]["id"]), found.ids[c]) for r, c in zip(rows, columns, strict=True) if counted[r]
        ]
        self._true_boxes += int(counted.sum())
        self._found_boxes += len(found) - int((~counted[rows]).sum())

        for row, index in zip(rows, columns, strict=True):
            if not (found.located[index] and WORKING_RANGE_M[0] <= centres[row, 2] <= WORKING_RANGE_M[1]):
                continue
            error = found.positions_m[index] - centres[row]
            values["inside"].append(error @ np.linalg.solve(found.covariances_m2[index], error) <= chi2.ppf(0.95, 3))
            values["occlusion"].append(found.occluded[index] == truth[row]["occluded"])
            if hidden[row] <= PARTLY_HIDDEN_UP_TO:
                kind = "visible" if hidden[row] <= OCCLUDED_ABOVE else "hidden"
                baseline = median_depth_position(found.boxes_xyxy[index], frame) - centres[row]
                values[kind].append(1000 * float(np.linalg.norm(error)))
                values[f"{kind} baseline"].append(1000 * float(np.linalg.norm(baseline)))
                values[f"{kind} diameter"].append(abs(found.diameters_m[index] / truth[row]["diameter_m"] - 1))

        mature = np.array([fruit["maturity"] == "mature" for fruit in truth], bool)
        on_target = np.linalg.norm(picks.positions_m[:, None] - centres, axis=2) <= ON_TARGET_M
        values["right"] += list(on_target[:, mature].any(axis=1))
        wanted = mature & (hidden <= OCCLUDED_ABOVE) & (np.linalg.norm(centres, axis=1) <= self._reach_m)
        wanted &= centres[:, 2] >= WORKING_RANGE_M[0]
        for row in np.flatnonzero(wanted):
            self._ever_offered[scene, truth[row]["id"]] |= on_target[:, row].any()
            self._frames_with_depth[scene, truth[row]["id"]] += int(in_depth_view(centres)[row])
        values["offered"] += list(on_target[:, wanted].any(axis=0))
        values["offered in view"] += list(on_target[:, wanted & in_depth_view(centres)].any(axis=0))

    def figures(self) -> dict[str, float | None]:
        values = self.values
        return {
            "centre error, visible, median mm": figure(values["visible"], 50),
            "centre error, visible, 95% mm": figure(values["visible"], 95),
            "centre error, 20-60% hidden, median mm": figure(values["hidden"], 50),
            "median-depth baseline, visible, median mm": figure(values["visible baseline"], 50),
            "median-depth baseline, hidden, median mm": figure(values["hidden baseline"], 50),
            "diameter error, visible, median": figure(values["visible diameter"], 50),
            "centres inside the 95% ellipsoid": figure(values["inside"]),
            "occlusion right": figure(values["occlusion"]),
            "pick targets": len(values["right"]),
            "pick targets within 20 mm of mature fruit": figure(values["right"]),
            "pickable fruit offered during the pass": figure(list(self._ever_offered.values())),
            "the same, of those in depth's view for 3 frames": figure(
                [ever for fruit, ever in self._ever_offered.items() if self._frames_with_depth[fruit] >= STEADY_FRAMES]
            ),
            "pickable fruit offered in each frame": figure(values["offered"]),
            "the same, within the depth camera's view": figure(values["offered in view"]),
            "IDF1": idf1(self._matches, self._true_boxes, self._found_boxes) if self._true_boxes else None,
        }


class SpikeTally:
    """The spike layer's height is the mean height of the published centres. Frames must come with their true pose."""

    plotted = ("spikes in view",)

    def __init__(self) -> None:
        self.values: defaultdict[str, list[float]] = defaultdict(list)

    def add(self, frame: RgbdFrame, record: dict[str, Any], result: Result) -> None:
        self.values["found"].append(bool(result.spikes))
        if result.spikes and record["spike_height_m"]:
            error_m = result.spikes.centres_m[:, 2].mean() - record["spike_height_m"]
            self.values["spikes in view"].append(1000 * abs(error_m))

    def figures(self) -> dict[str, float | None]:
        return {"frames with spikes found": figure(self.values["found"])} | {
            f"height error, {name}, {label} mm": figure(self.values[name], percentile)
            for name in self.plotted
            for label, percentile in (("median", 50), ("95%", 95))
        }


def evaluate_targets(
    source: DataSource, settings: PipelineSettings, progress: Callable[[Iterable[Any], int], Iterable[Any]]
) -> Scores:
    path = source.path / "truth.jsonl"
    if not path.is_file():
        raise PerceptionError(f"{path} does not exist: `evaluate targets` needs a folder made by `simulate`")
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    crop = "rice" if records and records[0]["grain_height_m"] else "tomato"
    pipeline = Pipeline(settings.model_copy(update={"crops": crop}))
    folder, tracker = FolderSource(source.path), Tracker()
    tallies: list[SpikeTally | CanopyTally | TomatoTally] = [TomatoTally(settings.reach)]
    if crop == "rice":
        tallies = [SpikeTally(), CanopyTally()]
    for record in progress(records, len(records)):
        frame = folder.read(source.path / "color" / f"{record['frame']}.png")
        pose = np.array(record["pose"])
        # The true fruit are in the optical frame, and the true rice in the world's.
        frame = replace(frame, stamp_ns=record["stamp_ns"], pose=pose if crop == "rice" else None)
        result = pipeline.process(replace(frame, fixed_pose=pose) if settings.fixed_frame else frame, tracker)
        for tally in tallies:
            tally.add(frame, record, result)
    errors = {name: tally.values[name] for tally in tallies for name in tally.plotted}
    lines = {name: (np.sort(values), np.linspace(0, 1, len(values))) for name, values in errors.items()}
    figures = {name: value for tally in tallies for name, value in tally.figures().items()}
    return Scores(figures, {"errors": Curves("error, mm", "share within", lines)})
