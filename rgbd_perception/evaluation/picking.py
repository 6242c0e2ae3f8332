"""Closes the loop: a simulated arm picks what the pipeline offers, and the scene's truth says how that went."""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from rgbd_perception.evaluation.metrics import figure, match_boxes
from rgbd_perception.evaluation.plots import Curves, Scores
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.pipeline import Pipeline
from rgbd_perception.results import FRUIT_STATES, MATURITIES, OCCLUDED_ABOVE, FruitMap, Result, Tomatoes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.simulator.picking.arm import REACH_M, Arm, Grasp, Offers
from rgbd_perception.simulator.picking.plants import NO_FRUIT
from rgbd_perception.simulator.picking.world import WRIST_CAMERA, Grip, World
from rgbd_perception.simulator.sensor import WRIST_DEPTH, in_depth_view
from rgbd_perception.simulator.shapes import headings, unit
from rgbd_perception.simulator.workers import rendering_pool, workers_for
from rgbd_perception.targets.grasp import grasp_rotations
from rgbd_perception.targets.track import Tracker

VARIETIES = ("round", "cherry", "beef")
ROW_LENGTH_M = 1.0
LEAST_VIEWS = 3
"""A fruit was seen, or came into view, if it was so in this many frames."""
IN_VIEW_UP_TO = 0.6
"""The most of a fruit that may be hidden for it to be in view."""
WIDEST_APPROACH_RAD = np.radians(45)
"""From the line of sight. A fruit can be gripped from the path if a way in within this angle is free."""
TIMED_FRUIT = range(25, 36)
_APPROACHES = headings(*np.radians(np.mgrid[0:181:10, -80:81:10]).reshape(2, -1))
"""Every tenth degree of the half sphere that faces the row."""
MATURE = MATURITIES.index("mature")


def offers_of(result: Result) -> Offers:
    grasps, targets = result.grasps or Tomatoes(), result.pick_targets or Tomatoes()
    columns = grasps.ids.tolist(), grasps.positions_m, grasp_rotations(grasps), grasps.diameters_m.tolist()
    return Offers(list(map(Grasp, *columns)), dict(zip(targets.ids.tolist(), targets.positions_m, strict=True)))


class RowJudge:
    """Watches one row being picked. Fruit are known by their rows in the scene, and tied to ids by their boxes."""

    def __init__(self, arm: Arm, settings: PipelineSettings) -> None:
        self._arm, self._world, self._settings = arm, arm.world, settings
        self.grips: list[Grip] = []
        self.straight_in: dict[str, bool] = {}
        """For each pick target, whether going straight in from the stop where it was last offered would collide."""
        self._views: Counter[int] = Counter()
        self._pickable_views: Counter[int] = Counter()
        self._fruit_by_id: defaultdict[str, Counter[int]] = defaultdict(Counter)
        self._grip_straight_in: list[bool] = []
        self._times_ms: list[float] = []

    def watch(self, frame: RgbdFrame, result: Result) -> None:
        assert frame.pose is not None and result.tomatoes is not None
        truth, hidden, found = self._world.truth.tomatoes, self._world.truth.hidden, result.tomatoes
        rows = truth.ids.astype(int)
        for true_box, box in zip(*match_boxes(truth.boxes_xyxy, found.boxes_xyxy), strict=True):
            if found.located[box]:
                self._fruit_by_id[str(found.ids[box])][rows[true_box]] += 1
        has_depth = in_depth_view(truth.positions_m) & (truth.positions_m[:, 2] > WRIST_DEPTH["nearest_m"])
        self._views.update(rows[has_depth & (hidden <= IN_VIEW_UP_TO)])
        if len(found) in TIMED_FRUIT:
            self._times_ms.append(result.stage_ms["targets"])
        if not self._arm.waiting:
            return

        eye_m = frame.pose[:3, 3] - self._arm.drift_m
        in_reach = np.linalg.norm(truth.positions_m, axis=1) <= self._settings.reach
        for row in rows[has_depth & (hidden <= OCCLUDED_ABOVE) & in_reach & (truth.maturities == MATURE)]:
            if self._pickable_views[row] < LEAST_VIEWS and self._has_way_in(row, eye_m):
                self._pickable_views[row] += 1
        targets = result.pick_targets or Tomatoes()
        for name, centre_m, diameter_m in zip(
            targets.ids.tolist(), targets.positions_m - self._arm.drift_m, targets.diameters_m, strict=True
        ):
            self.straight_in[name] = self._world.collides(centre_m, unit(centre_m - eye_m), diameter_m)

    def _has_way_in(self, row: int, eye_m: np.ndarray) -> bool:
        plants = self._world.plants
        centre_m, radius_m = plants.fruit.centres_m[row], plants.fruit.diameters_m[row] / 2
        approaches = _APPROACHES[_APPROACHES @ unit(centre_m - eye_m) >= np.cos(WIDEST_APPROACH_RAD)]
        return not plants.blocked(row, centre_m, approaches, radius_m + self._settings.gripper_margin).all()

    def add_grip(self, grip: Grip) -> None:
        self.grips.append(grip)
        self._grip_straight_in.append(self.straight_in[grip.id])

    @property
    def pickable(self) -> set[int]:
        """Ripe fruit in reach that could be seen and gripped from the path, but for those lost to forced failures."""
        slips = Counter(grip.row for grip in self.grips if grip.outcome == "slipped")
        unlucky = {row for row, count in slips.items() if count >= self._settings.max_attempts}
        return {row for row, count in self._pickable_views.items() if count >= LEAST_VIEWS} - unlucky

    def findings(self, fruit_map: FruitMap) -> dict[str, list[Any]]:
        """Lists, so that those of several rows can be joined."""
        plants, grips = self._world.plants, self.grips
        fruit_of = {name: rows.most_common(1)[0][0] for name, rows in self._fruit_by_id.items()}
        gone_ids = set(fruit_map.ids[fruit_map.states == FRUIT_STATES.index("gone")].tolist())
        gone_rows = {row for name, row in fruit_of.items() if name in gone_ids}
        ids_a_fruit = Counter(fruit_of.values())
        return {
            "pickable picked": [not plants.hanging[row] for row in self.pickable],
            "outcomes": [grip.outcome for grip in grips],
            "wrong": [grip.row == NO_FRUIT or plants.fruit.maturities[grip.row] != MATURE for grip in grips],
            "ripeness": [grip.ripeness for grip in grips if grip.row != NO_FRUIT],
            "turned back": [self._arm.turned_back],
            "ids": list(ids_a_fruit.values()),
            "collided": [grip.collided for grip in grips],
            "straight in": self._grip_straight_in,
            "straight in at all": list(self.straight_in.values()),
            "picked gone": [grip.id in gone_ids for grip in grips if grip.picked],
            "hanging gone": [row in gone_rows for row in ids_a_fruit if plants.hanging[row]],
            "errors mm": [1000 * grip.error_m for grip in grips],
            "in view": [sum(count >= LEAST_VIEWS for count in self._views.values())],
            "mapped": [len(fruit_map)],
            "times ms": self._times_ms,
        }


def pick_row(world: World, pipeline: Pipeline) -> dict[str, list[Any]]:
    arm, tracker = Arm(world), Tracker()
    judge = RowJudge(arm, pipeline.settings)
    while not arm.done:
        frame = arm.look()
        result = pipeline.process(frame, tracker)
        judge.watch(frame, result)
        if grip := arm.follow(offers_of(result)):
            judge.add_grip(grip)
            if not grip.picked:
                tracker.report_failure(grip.id)
    return judge.findings(tracker.fruit_map())


def _ratio(part: float | None, whole: float | None) -> float | None:
    return float(part / whole) if part is not None and whole else None


def picking_figures(rows: Sequence[dict[str, list[Any]]]) -> dict[str, float | None]:
    found = {name: [value for row in rows for value in row[name]] for name in rows[0]}
    outcomes, grips = Counter(found["outcomes"]), len(found["outcomes"])
    return {
        "ripe fruit that can be seen and gripped": len(found["pickable picked"]),
        "share of those picked": figure(found["pickable picked"]),
        "grips": grips,
        "fruit picked": outcomes["picked"],
        "turned back before the way in": sum(found["turned back"]),
        "grips at unripe fruit or at nothing": int(sum(found["wrong"])),
        "least ripeness gripped": figure(found["ripeness"], 0),
        "attempts a picked fruit, forced aside": _ratio(grips - outcomes["slipped"], outcomes["picked"]),
        "ids a fruit": figure(found["ids"]),
        "grips with a collision": figure(found["collided"]),
        "against straight in at the same fruit": _ratio(sum(found["collided"]), sum(found["straight in"])),
        "against straight in at every pick target": _ratio(
            figure(found["collided"]), figure(found["straight in at all"])
        ),
        "picked fruit called gone": figure(found["picked gone"]),
        "hanging fruit called gone": figure(found["hanging gone"]),
        "centre error at the last offer, median mm": figure(found["errors mm"], 50),
        "fruit that came into view": sum(found["in view"]),
        "fruit in the map, as a share of those": _ratio(sum(found["mapped"]), sum(found["in view"])),
        "targets stage, 25 to 35 fruit, median ms": figure(found["times ms"], 50),
    }


def _pick_seeded_row(settings: PipelineSettings, seed: int) -> dict[str, list[Any]]:
    return pick_row(World(seed, VARIETIES[seed % len(VARIETIES)], ROW_LENGTH_M), Pipeline(settings))


def evaluate_picking(
    settings: PipelineSettings, seeds: Sequence[int], progress: Callable[[Iterable[Any], int], Iterable[Any]]
) -> Scores:
    """A row for each seed, which also sets its variety. Rendering takes one core, so rows are picked side by side."""
    settings = settings.model_copy(update={"crops": "tomato", "fixed_frame": "odom", "reach": REACH_M})
    Pipeline(settings).warm_up((WRIST_CAMERA.width, WRIST_CAMERA.height))  # The workers then find the engines built.
    with rendering_pool(workers_for(len(seeds))) as pool:
        rows = list(progress(pool.map(functools.partial(_pick_seeded_row, settings), seeds), len(seeds)))
    errors_mm = np.sort([error for row in rows for error in row["errors mm"]])
    curve = {"at the last offer": (errors_mm, np.linspace(0, 1, len(errors_mm)))}
    return Scores(picking_figures(rows), {"errors": Curves("centre error, mm", "share within", curve)})
