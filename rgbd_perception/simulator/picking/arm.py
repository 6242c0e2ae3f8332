"""An arm on a rail that stops along the row, out and back, and picks whatever it is offered.

    while not arm.done:
        frame = arm.look()
        grip = arm.follow(offers_in(frame))

It knows the fruit only from the grasps and pick targets, and its own place only from odometry that drifts.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Generator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.simulator.picking.gripper import FINGER_LENGTH_M, WIDE_OPEN_M
from rgbd_perception.simulator.picking.plants import WAY_IN_M
from rgbd_perception.simulator.picking.world import Grip, World
from rgbd_perception.simulator.scene import look_at
from rgbd_perception.simulator.shapes import unit

PATH_Y_M, PATH_Z_M = -0.7, 0.95
REACH_M = 0.8
"""For perception's `reach`, from the camera."""
STOP_SPACING_M = 0.33
STEP_M, STEP_RAD = 0.07, 0.25
"""The most that the camera moves and turns between two frames."""
WAIT_FRAMES = 5
"""The arm moves on from a stop after this many frames without a grasp."""
MOST_FAILURES_A_STOP = 8
"""It moves on then too, so that a run ends even if perception offers the same failure for ever."""
CLOSER_LOOK_M = 0.35
"""Before that, it looks once at each pick target that has no grasp, from so near."""
SECOND_LOOK_FRAMES = 2
"""How long it waits for a fruit's grasp there, and when it has lined up."""
LINE_UP_M = 0.2
"""The fingertips' distance from the centre at which the image holds the whole way in, even to a beef fruit."""
MOST_LINE_UPS, LINED_UP_RAD = 3, np.radians(6)
"""It goes in once the newest grasp agrees with its own axis to within this angle, or it has lined up so often."""
MOST_WAYS_A_STOP, OTHER_WAY_RAD = 3, np.radians(15)
"""Having turned back, it tries the same fruit again only if that is offered from another side."""
ODOMETRY_DRIFT = 0.02
"""As a share of the distance along the rail. It grows in both directions, so the way back does not undo it."""


class Grasp(NamedTuple):
    """A row of /tomato_grasps."""

    id: str
    centre_m: np.ndarray
    rotation: np.ndarray
    """Its z axis is the approach, and its x axis points towards the stem."""
    diameter_m: float

    def camera_pose(self, short_m: float) -> np.ndarray:
        """With the fingertips `short_m` before the centre, and the stem at the top of the image."""
        towards_stem, side, approach = self.rotation.T
        pose = np.eye(4)
        pose[:3] = np.column_stack(
            [side, -towards_stem, approach, self.centre_m - (FINGER_LENGTH_M + short_m) * approach]
        )
        return pose


class Offers(NamedTuple):
    """What perception says of one frame."""

    grasps: Sequence[Grasp]
    """Best first."""
    centres_m: Mapping[str, np.ndarray]
    """Of /tomato_pick_targets, by id."""


Steps = Generator[None, None, None]
"""A part of the arm's work. It yields wherever the camera takes a frame."""


class Arm:
    def __init__(self, world: World) -> None:
        self.world, self.done = world, False
        self.drift_m = np.zeros(3)
        """Odometry's error: a point in the arm's frame, less this, is in the world's."""
        self.waiting = False
        """Whether it stands at a stop, and looks for a grasp."""
        self._pose, self._opening_m = _stop_pose(0), WIDE_OPEN_M
        self._offers = Offers((), {})
        self.turned_back = 0
        """How often it lined up, and did not go in because the way in was no longer offered."""
        self._looked_at: set[str] = set()
        self._refused: defaultdict[str, list[np.ndarray]] = defaultdict(list)
        """For each fruit, the approaches from which it has turned back at this stop."""
        self._grip: Grip | None = None
        self._work = self._pick_the_row()
        next(self._work)

    def look(self) -> RgbdFrame:
        """The wrist camera's next frame. Its pose is the one that the arm believes."""
        true_pose = self._pose.copy()
        true_pose[:3, 3] -= self.drift_m
        return replace(self.world.view(true_pose, self._opening_m), pose=self._pose)

    def follow(self, offers: Offers) -> Grip | None:
        """Takes that frame's offers, and makes one step. Gives the grip if the fingers closed in it."""
        self._offers, self._grip = offers, None
        try:
            next(self._work)
        except StopIteration:
            self.done = True
        return self._grip

    def _pick_the_row(self) -> Steps:
        out = np.linspace(0, self.world.length_m, max(round(self.world.length_m / STOP_SPACING_M), 1) + 1)
        for x_m in (*out, *out[-2::-1]):
            stop, failures = _stop_pose(x_m), 0
            yield from self._move_to(stop, on_rail=True)
            self._refused.clear()
            while failures < MOST_FAILURES_A_STOP:
                yield from self._wait()
                grasp = self._best_grasp()
                if grasp is None:
                    name = next((name for name in self._offers.centres_m if name not in self._looked_at), None)
                    if name is None:
                        break
                    grasp = yield from self._look_closer(name)
                if grasp is not None and (grasp := (yield from self._line_up(grasp))):
                    failures += not (yield from self._pick(grasp))
                yield from self._move_to(stop)

    def _wait(self) -> Steps:
        self.waiting = True
        for _ in range(WAIT_FRAMES):
            yield
            if self._best_grasp():
                break
        self.waiting = False

    def _best_grasp(self) -> Grasp | None:
        return next(filter(self._is_worth_trying, self._offers.grasps), None)

    def _is_worth_trying(self, grasp: Grasp) -> bool:
        refused = self._refused[grasp.id]
        is_new = all(approach @ grasp.rotation[:, 2] < np.cos(OTHER_WAY_RAD) for approach in refused)
        return is_new and len(refused) < MOST_WAYS_A_STOP

    def _grasp_of(self, name: str) -> Grasp | None:
        return next((grasp for grasp in self._offers.grasps if grasp.id == name), None)

    def _look_closer(self, name: str) -> Generator[None, None, Grasp | None]:
        """Turns to a pick target and draws near, until it has a grasp. From the stop, its way in may be out of view."""
        self._looked_at.add(name)
        centre_m = self._offers.centres_m[name]
        goal, arrived = look_at(centre_m + CLOSER_LOOK_M * unit(self._pose[:3, 3] - centre_m), centre_m), False
        while not arrived and not self._grasp_of(name):
            arrived = self._step_towards(goal)
            yield
        return (yield from self._wait_for(name))

    def _wait_for(self, name: str) -> Generator[None, None, Grasp | None]:
        for _ in range(SECOND_LOOK_FRAMES):
            if not self._grasp_of(name):
                yield
        return self._grasp_of(name)

    def _line_up(self, grasp: Grasp) -> Generator[None, None, Grasp | None]:
        """Goes to just before the way in, from where the camera sees all of it. None if it is not free after all."""
        for _ in range(MOST_LINE_UPS):
            lined_up = yield from self._go_to(grasp, LINE_UP_M)
            if (newest := (yield from self._wait_for(grasp.id))) is None:
                self.turned_back += 1
                self._refused[grasp.id].append(grasp.rotation[:, 2])
                self._looked_at.add(grasp.id)
                return None
            if newest.rotation[:, 2] @ lined_up.rotation[:, 2] > np.cos(LINED_UP_RAD):
                break
            grasp = newest
        return lined_up

    def _pick(self, grasp: Grasp) -> Generator[None, None, bool]:
        """Goes straight in, grips and withdraws."""
        self._opening_m = grasp.diameter_m
        grasp = yield from self._go_to(grasp, 0)
        grip = self.world.grip(grasp.id, grasp.centre_m - self.drift_m, grasp.rotation[:, 2], self._opening_m)
        self._grip = grip
        yield from self._move_to(grasp.camera_pose(WAY_IN_M))
        self._opening_m = WIDE_OPEN_M
        return grip.picked

    def _go_to(self, grasp: Grasp, short_m: float) -> Generator[None, None, Grasp]:
        """It keeps the approach, and follows the pick target's newest centre."""
        arrived = False
        while not arrived:
            arrived = self._step_towards(grasp.camera_pose(short_m))
            yield
            grasp = (self._grasp_of(grasp.id) or grasp)._replace(rotation=grasp.rotation)
            grasp = grasp._replace(centre_m=self._offers.centres_m.get(grasp.id, grasp.centre_m))
        return grasp

    def _move_to(self, goal: np.ndarray, on_rail: bool = False) -> Steps:
        while not np.array_equal(self._pose, goal):
            start_x_m = self._pose[0, 3]
            self._step_towards(goal)
            if on_rail:
                self.drift_m = self.drift_m + np.array([ODOMETRY_DRIFT * abs(self._pose[0, 3] - start_x_m), 0, 0])
            yield

    def _step_towards(self, goal: np.ndarray) -> bool:
        """Says whether that step arrived."""
        shift_m = goal[:3, 3] - self._pose[:3, 3]
        turn = Rotation.from_matrix(goal[:3, :3] @ self._pose[:3, :3].T)
        steps = np.ceil(max(np.linalg.norm(shift_m) / STEP_M, turn.magnitude() / STEP_RAD))
        if steps <= 1:
            self._pose = goal
            return True
        pose = np.eye(4)
        pose[:3, :3] = Rotation.from_rotvec(turn.as_rotvec() / steps).as_matrix() @ self._pose[:3, :3]
        pose[:3, 3] = self._pose[:3, 3] + shift_m / steps
        self._pose = pose
        return False


def _stop_pose(x_m: float) -> np.ndarray:
    return look_at(np.array([x_m, PATH_Y_M, PATH_Z_M]), np.array([x_m, 0, PATH_Z_M]))
