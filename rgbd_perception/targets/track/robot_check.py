"""A check of the robot itself. Fruit hang still, so if they move in the fixed frame, something else is wrong.

Each followed fruit has a reference: where it was in the fixed frame, and in the optical frame, a short way back. If
most fruit stray from theirs, the way in which TF and the image disagree names the likely cause. The fault then stands
until there is evidence against it, since a camera that has stopped shows nothing wrong with a wrong TF.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from enum import Enum

import numpy as np

from rgbd_perception.targets.geometry import lengths, moved, spread_m
from rgbd_perception.targets.track.localise import LEAST_WITNESSES, ODOMETRY_DRIFT, ONE_TRUSS_M

TOLERANCE_M = 0.01
"""How far a fruit may stray, besides its own uncertainty, odometry's drift and LENS_ERROR."""
LENS_ERROR = 0.015
"""The share of a fruit's path through the view that a factory calibration may get wrong."""
MOST = 0.6
"""If a larger share of the fruit stray, the fault is the robot's."""
REFERENCE_TRAVEL_M = 0.5
"""A reference is renewed after so much travel, before the allowance for drift hides a fault."""
STRAYS_FOR_S = 1.0
"""A fruit that has strayed keeps its reference so long. Each has its own tolerance, so they stray one after another."""
IN_HAND_M = 0.2
"""If the nearest fruit is nearer than this, it may be in the gripper, and says nothing of TF."""
HOLD_S = 2.0
"""How long fruit must hold still after a fault that can pass by itself."""
WIDEST_SWING_M = 0.06
"""A truss does not come to rest further than this from where it hung."""
LONGEST_DELAY_S = 0.15
"""The most that a camera's stamps are commonly off: a few frames."""
NEGLIGIBLE, PARALLEL = 0.15, 0.97
"""One motion beside another: a share of its length, and the cosine of 14°."""
PROOF_M = (0.1, 0.4)
"""A fault ends when TF and the image agree over twice the motion that showed it, within these limits."""


class Cause(Enum):
    JUMP = "TF jumped while the image did not: use a fixed_frame that never jumps, such as odom"
    STUCK = "the image moved while TF stood still: check that joint states and odometry are live and the mount is tight"
    STAMPS = "TF and the image disagree when the speed changes: check the camera's stamps with `rgbd-perception doctor`"
    SCALE = "the image moved {ratio:.2f} times as far as TF did: check the depth scale, and that of the odometry"
    MOUNT = "the image moved another way than TF did: check mount_pose with `rgbd-perception doctor`"


@dataclass
class Fault:
    rows: np.ndarray
    """The fruit that showed it, with their ids' numbers and their places before it."""
    numbers: np.ndarray
    places_m: np.ndarray
    one_truss: bool
    """So few fruit showed it that they may have moved themselves."""
    proof_m: float
    cause: Cause | None = None
    passes: bool = True
    """Whether it ends once the fruit hold still."""
    sentence: str = ""
    stamp_s: float = 0.0
    shift_m: float = 0.0


class RobotCheck:
    """Its arrays have the rows of `Tracks`."""

    def __init__(self, capacity: int) -> None:
        self._numbers = np.zeros(capacity, np.int64)
        """Of the fruit whose reference the row holds."""
        self._fixed_m, self._optical_m, self._last_m = (np.zeros((capacity, 3)) for _ in range(3))
        self._variances_m2, self._travels_m = np.zeros(capacity), np.zeros(capacity)
        self._unstrayed_s, self._rests_m = np.zeros(capacity), np.zeros((capacity, 3))
        """When it was last near its reference, and where in the fixed frame it has held still since."""
        self._poses: deque[tuple[float, np.ndarray]] = deque(maxlen=16)
        self._fault: Fault | None = None

    @property
    def fault(self) -> str | None:
        return self._fault.sentence if self._fault else None

    def forget(self, rows: np.ndarray) -> None:
        self._numbers[rows] = 0

    def update(
        self,
        rows: np.ndarray,
        numbers: np.ndarray,
        positions_m: np.ndarray,
        variances_m2: np.ndarray,
        tf: np.ndarray,
        stamp_s: float,
        travel_m: float,
    ) -> np.ndarray:
        """Takes this frame's clearly seen fruit, in the optical frame. Returns which of them have just moved."""
        if self._poses and stamp_s <= self._poses[-1][0]:
            self._poses.clear()
        self._poses.append((stamp_s, tf))
        fixed_m = moved(positions_m, tf)
        known = self._numbers[rows] == numbers
        by_eye_m, since_m = lengths(positions_m - self._optical_m[rows]), travel_m - self._travels_m[rows]
        tolerances_m = TOLERANCE_M + 2 * np.sqrt(variances_m2 + self._variances_m2[rows])
        tolerances_m += ODOMETRY_DRIFT * since_m + LENS_ERROR * by_eye_m
        strayed = known & (lengths(fixed_m - self._fixed_m[rows]) > tolerances_m)
        witnesses = known & (
            (positions_m[:, 2] > IN_HAND_M) | (positions_m[:, 2] > positions_m[:, 2].min(initial=np.inf))
        )
        shown = strayed & witnesses

        has_moved = known & (lengths(fixed_m - self._rests_m[rows]) > tolerances_m)
        self._rests_m[rows[has_moved]] = fixed_m[has_moved]
        self._unstrayed_s[rows[~strayed]] = stamp_s
        renewed = ~known | (np.abs(stamp_s - self._unstrayed_s[rows]) > STRAYS_FOR_S)
        if self._fault and self._is_back(self._fault, numbers, fixed_m):
            self._fault, renewed = None, np.ones(len(rows), bool)
        elif shown.sum() > MOST * witnesses.sum():
            self._name_fault(rows[shown], numbers[shown], positions_m[shown], stamp_s)
            renewed[:] = True
        elif self._fault is None:
            renewed |= since_m > REFERENCE_TRAVEL_M
        elif self._is_over(self._fault, by_eye_m[witnesses & ~strayed], stamp_s):
            self._fault = None

        self._last_m[rows] = positions_m
        if renewed.any():
            fresh = rows[renewed]
            self._numbers[fresh], self._travels_m[fresh] = numbers[renewed], travel_m
            self._fixed_m[fresh], self._optical_m[fresh] = fixed_m[renewed], positions_m[renewed]
            self._variances_m2[fresh], self._rests_m[fresh] = variances_m2[renewed], fixed_m[renewed]
            self._unstrayed_s[fresh] = stamp_s
        return has_moved

    def _is_back(self, fault: Fault, numbers: np.ndarray, fixed_m: np.ndarray) -> bool:
        """Whether the fruit are where they were before. A wrong scale or mount gives that too, on the way back."""
        _, now, then = np.intersect1d(numbers, fault.numbers, return_indices=True)
        if not len(now):
            return False
        fault.shift_m = float(np.median(lengths(fixed_m[now] - fault.places_m[then])))
        return fault.shift_m < TOLERANCE_M and fault.cause not in (Cause.SCALE, Cause.MOUNT)

    def _is_over(self, fault: Fault, agreed_m: np.ndarray, stamp_s: float) -> bool:
        passes = fault.passes
        if fault.one_truss and fault.cause not in (Cause.SCALE, Cause.MOUNT):  # It swung, or was carried off.
            passes |= fault.shift_m < WIDEST_SWING_M or not (self._numbers[fault.rows] == fault.numbers).any()
        return (passes and abs(stamp_s - fault.stamp_s) > HOLD_S) or bool((agreed_m > fault.proof_m).any())

    def _name_fault(self, rows: np.ndarray, numbers: np.ndarray, positions_m: np.ndarray, stamp_s: float) -> None:
        by_eye_m = positions_m - self._optical_m[rows]
        by_tf_m = moved(self._fixed_m[rows], np.linalg.inv(self._poses[-1][1])) - self._optical_m[rows]
        error_m = float(np.median(lengths(by_eye_m - by_tf_m)))
        fault = self._fault = self._fault or Fault(
            rows,
            numbers,
            self._fixed_m[rows],
            one_truss=len(rows) < LEAST_WITNESSES or spread_m(positions_m) < ONE_TRUSS_M,
            proof_m=float(np.clip(2 * np.median(lengths(by_eye_m)), *PROOF_M)),
        )
        fault.shift_m, fault.stamp_s = max(fault.shift_m, error_m), stamp_s

        steps_m, speeds_m_s = self._tf_steps(positions_m.mean(axis=0))
        eye_step_m = np.median(positions_m - self._last_m[rows], axis=0)
        ratio = float(np.median(lengths(by_eye_m) / (lengths(by_tf_m) + 1e-9)))
        cosine = np.median((by_eye_m * by_tf_m).sum(axis=1) / (lengths(by_eye_m) * lengths(by_tf_m) + 1e-12))
        if np.linalg.norm(eye_step_m - steps_m[-2]) < NEGLIGIBLE * np.linalg.norm(eye_step_m - steps_m[-1]):
            cause, passes = Cause.JUMP, True  # The image went on as before.
        elif fault.shift_m < LONGEST_DELAY_S * np.ptp(speeds_m_s):
            cause, passes = Cause.STAMPS, bool(speeds_m_s[-1] < speeds_m_s.mean())  # At rest, a delay does no harm.
        elif np.linalg.norm(steps_m[-1]) < NEGLIGIBLE * np.linalg.norm(eye_step_m):
            cause, passes = Cause.STUCK, False
        else:
            cause, passes = Cause.SCALE if cosine > PARALLEL and abs(ratio - 1) > ODOMETRY_DRIFT else Cause.MOUNT, False
        if fault.passes or not passes:  # A lasting cause is not replaced by a passing one.
            fault.cause, fault.passes = cause, passes
            fault.sentence = (
                f"fruit moved by {1000 * fault.shift_m:.0f} mm in the fixed frame"
                + ", as the plant swung or" * fault.one_truss
                + f" because {cause.value.format(ratio=ratio)}"
            )

    def _tf_steps(self, point_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By TF, the steps through the view of a fruit that is now at `point_m`, and their speeds."""
        stamps_s, poses = (np.array(column) for column in zip(*self._poses, strict=True))
        path_m = (np.linalg.inv(poses) @ (poses[-1] @ (*point_m, 1)))[:, :3]
        steps_m = np.vstack([np.zeros((2, 3)), np.diff(path_m, axis=0)])
        return steps_m, lengths(steps_m[2:]) / np.diff(stamps_s) if len(poses) > 1 else np.zeros(1)
