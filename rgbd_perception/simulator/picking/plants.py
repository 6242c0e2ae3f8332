"""A row whose fruit can be taken off and set swinging, and what stands in a gripper's way."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from rgbd_perception.simulator.scene import Fruit, Scene
from rgbd_perception.simulator.shapes import Surfaces, unit

NO_FRUIT = -1
ATTACHED_M = 0.004
"""A stalk or sepal that starts this near to a fruit's top belongs to it."""
SAMPLE_SPACING_M = 0.004
"""Of the points that stand for the plants' surfaces in a check for collisions."""
WAY_IN_M = 0.15
"""The length of a gripper's straight way in, up to the fruit's centre."""
SWING_REACH_M = 0.12
SWING_M, SWING_PERIOD_S, SWING_DECAY_S = 0.02, 0.7, 0.4
SWING_ENDS_S = 1.2
"""By then it is down to a millimetre."""


def _some(surfaces: Surfaces, rows: np.ndarray, shifts_m: np.ndarray | float = 0.0) -> Surfaces:
    """Those grids of a batch, each moved by its shift."""
    color = np.broadcast_to(surfaces.color, surfaces.points.shape)
    return replace(surfaces, points=(surfaces.points + shifts_m)[rows], color=color[rows])


def _overlaps(surfaces: Surfaces, low_m: np.ndarray, high_m: np.ndarray) -> np.ndarray:
    points = surfaces.points
    return ((points.max(axis=(1, 2)) >= low_m) & (points.min(axis=(1, 2)) <= high_m)).all(axis=1)


def _samples(points: np.ndarray) -> np.ndarray:
    """Each grid's points, filled in to SAMPLE_SPACING_M: (count, rows, columns, 3) to (count, many, 3)."""
    for axis in (1, 2):
        knots, longest_m = points.shape[axis], np.linalg.norm(np.diff(points, axis=axis), axis=-1).max()
        places = np.linspace(0, knots - 1, (knots - 1) * int(np.ceil(longest_m / SAMPLE_SPACING_M)) + 1)
        blend = np.maximum(1 - np.abs(places[:, None] - np.arange(knots)), 0).astype(points.dtype)
        points = np.moveaxis(np.tensordot(blend, points, (1, axis)), 0, axis)
    return points.reshape(len(points), -1, 3)


class Plants:
    """The part of a scene from `span_m[0]` to `span_m[1]` along x. Fruit keep their row numbers when others go."""

    def __init__(self, scene: Scene, span_m: tuple[float, float]) -> None:
        assert scene.fruit is not None
        self._scene, self.fruit = scene, scene.fruit
        self.grown = (self.fruit.centres_m[:, 0] >= span_m[0]) & (self.fruit.centres_m[:, 0] <= span_m[1])
        self.hanging = self.grown.copy()
        self._swings_m, self._swing_start_s = np.zeros_like(self.fruit.centres_m), -SWING_ENDS_S

        low_m, high_m = np.array([span_m[0], -np.inf, -np.inf]), np.array([span_m[1], np.inf, np.inf])
        kept = [_some(part, _overlaps(part, low_m, high_m)) for part in scene.surfaces]
        self._parts = [part for part in kept if len(part.points)]
        tops = KDTree(self.fruit.skin.points[:, 0].mean(axis=1))
        nearest = [tops.query(part.points[:, 0].mean(axis=1)) for part in self._parts]
        self._owners = [np.where(gaps_m < ATTACHED_M, rows, NO_FRUIT) for gaps_m, rows in nearest]
        self._sample_surroundings()

    def _sample_surroundings(self) -> None:
        centres_m = self.fruit.centres_m[self.grown]
        low_m, high_m = centres_m.min(axis=0) - WAY_IN_M, centres_m.max(axis=0) + WAY_IN_M
        points, owners = [], []
        for part, rows in zip(
            [self.fruit.skin, *self._parts], [np.arange(len(self.grown)), *self._owners], strict=True
        ):
            if (near := _overlaps(part, low_m, high_m)).any():
                samples = _samples(part.points[near].astype(np.float32))
                points.append(samples.reshape(-1, 3))
                owners.append(np.repeat(rows[near], samples.shape[1]))
        self._surroundings = KDTree(np.concatenate(points), leafsize=256, balanced_tree=False, compact_nodes=False)
        self._surrounding_owners = np.concatenate(owners)

    def _present(self, owners: np.ndarray) -> np.ndarray:
        return (owners == NO_FRUIT) | self.hanging[owners]

    def _inside(self, row: int, points_m: np.ndarray) -> np.ndarray:
        """Within the largest ball that fits inside that fruit."""
        if row == NO_FRUIT:
            return np.zeros(len(points_m), bool)
        centre_m = self.fruit.centres_m[row]
        radius_m = np.linalg.norm(self.fruit.skin.points[row] - centre_m, axis=-1).min()
        return np.linalg.norm(points_m - centre_m, axis=1) < radius_m

    def _shifts_m(self, time_s: float) -> np.ndarray:
        age_s = time_s - self._swing_start_s
        phase = np.sin(2 * np.pi * age_s / SWING_PERIOD_S) * np.exp(-age_s / SWING_DECAY_S)
        return self._swings_m * (phase if age_s < SWING_ENDS_S else 0)

    def centres_m(self, time_s: float) -> np.ndarray:
        return self.fruit.centres_m + self._shifts_m(time_s)

    def tug(self, row: int, time_s: float) -> None:
        """A pull on one fruit sets it and its neighbours swinging, at first towards its place."""
        towards = self.fruit.centres_m[row] - self.fruit.centres_m
        near = np.linalg.norm(towards, axis=1) < SWING_REACH_M
        towards[row] = 0, -1, 0
        self._swings_m, self._swing_start_s = SWING_M * unit(towards * (1, 1, 0)) * near[:, None], time_s

    def scene(self, time_s: float) -> Scene:
        """Its fruit are the hanging ones, in order."""
        shifts_m, fruit, hanging = self._shifts_m(time_s)[:, None, None], self.fruit, self.hanging
        parts = [
            _some(part, self._present(owners), shifts_m[owners] * (owners != NO_FRUIT)[:, None, None, None])
            for part, owners in zip(self._parts, self._owners, strict=True)
        ]
        columns = self.centres_m(time_s), fruit.diameters_m, fruit.ripeness, fruit.stems
        left = Fruit(_some(fruit.skin, hanging, shifts_m), *(column[hanging] for column in columns))
        return replace(self._scene, surfaces=[p for p in parts if len(p.points)], fruit=left if hanging.any() else None)

    def blocked(self, row: int, centre_m: np.ndarray, approaches: np.ndarray, radius_m: float) -> np.ndarray:
        """For each approach, whether a tube of that radius touches anything on its way in to `centre_m`.

        Fruit `row`, its calyx and its own stalk do not count. Nor does what lies inside it, where no finger goes:
        the scene lets stalks and leaves grow through fruit. The plants are taken to be at rest.
        """
        near = np.array(self._surroundings.query_ball_point(centre_m, np.hypot(WAY_IN_M, radius_m)), int)
        owners = self._surrounding_owners[near]
        others = self._present(owners) & ((owners != row) | (owners == NO_FRUIT))
        points_m = self._surroundings.data[near[others]]
        offsets_m = points_m[~self._inside(row, points_m)] - centre_m
        before_m = -offsets_m @ approaches.T
        aside_m2 = (offsets_m**2).sum(axis=1, keepdims=True) - before_m**2
        return ((before_m > 0) & (before_m < WAY_IN_M) & (aside_m2 < radius_m**2)).any(axis=0)
