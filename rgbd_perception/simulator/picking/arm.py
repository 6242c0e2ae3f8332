"""An arm on a rail that stops along the row, out and back, and picks whatever it is offered.

    while not arm.done:
        frame = arm.look()
        grip = arm.follow(grasps_in(frame))

It knows the fruit only from the grasps, and its own place only from odometry that drifts.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.simulator.picking.gripper import FINGER_LENGTH_M, WIDE_OPEN_M
from rgbd_perception.simulator.picking.plants import WAY_IN_M
from rgbd_perception.simulator.picking.world import Grip, World
from rgbd_perception.simulator.scene import look_at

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
        self._grasps: Sequence[Grasp] = ()
        self._grip: Grip | None = None
        self._work = self._pick_the_row()
        next(self._work)

    def look(self) -> RgbdFrame:
        """The wrist camera's next frame. Its pose is the one that the arm believes."""
        true_pose = self._pose.copy()
        true_pose[:3, 3] -= self.drift_m
        return replace(self.world.view(true_pose, self._opening_m), pose=self._pose)

    def follow(self, grasps: Sequence[Grasp]) -> Grip | None:
        """Takes that frame's grasps, best first, and makes one step. Gives the grip if the fingers closed in it."""
        self._grasps, self._grip = grasps, None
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
            while failures < MOST_FAILURES_A_STOP:
                yield from self._wait()
                if not self._grasps:
                    break
                grasp = yield from self._reach_for(self._grasps[0])
                self._grip = self.world.grip(
                    grasp.id, grasp.centre_m - self.drift_m, grasp.rotation[:, 2], self._opening_m
                )
                failures += not self._grip.picked
                yield from self._move_to(grasp.camera_pose(WAY_IN_M))
                self._opening_m = WIDE_OPEN_M
                yield from self._move_to(stop)

    def _wait(self) -> Steps:
        self.waiting = True
        for _ in range(WAIT_FRAMES):
            yield
            if self._grasps:
                break
        self.waiting = False

    def _reach_for(self, grasp: Grasp) -> Generator[None, None, Grasp]:
        """Lines up and goes straight in. It keeps the approach that it chose, and follows each new offer's centre."""
        for short_m in (WAY_IN_M, 0):
            arrived = False
            while not arrived:
                arrived = self._step_towards(grasp.camera_pose(short_m))
                yield
                latest = next((offer for offer in self._grasps if offer.id == grasp.id), grasp)
                grasp = latest._replace(rotation=grasp.rotation)
            self._opening_m = grasp.diameter_m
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
