"""What a wrist camera sees of a row that is being picked, and what comes of each grip, by the scene's truth alone."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rgbd_perception.frame import Camera, RgbdFrame
from rgbd_perception.simulator.picking.gripper import FINGER_M, GRIP_TOLERANCE_M, fingers_view
from rgbd_perception.simulator.picking.plants import NO_FRUIT, Plants
from rgbd_perception.simulator.renderer import Renderer, View
from rgbd_perception.simulator.sensor import WRIST_DEPTH, sense_color, sense_depth
from rgbd_perception.simulator.tomato_row import tomato_row

WRIST_CAMERA = Camera(640, 480, 380, 380, 319.5, 239.5)
"""80 degrees wide, which is usual for a short-range depth camera."""
FRAME_RATE = 5
"""Few frames a pick keep rendering affordable. Perception has an easier job at a camera's usual 30."""
START_NS = 10**9
BEYOND_PATH_M = 0.8
"""Plants stand this far past each end of the arm's path."""


@dataclass(frozen=True)
class Grip:
    id: str
    """Under which perception offered the fruit."""
    outcome: Literal["picked", "slipped", "missed", "nothing there"]
    """`slipped` is a failure forced on a good grip; `missed` is a grip too far off the fruit's centre."""
    row: int
    """Which of the scene's fruit, or NO_FRUIT."""
    ripeness: float
    error_m: float
    """From the last offered centre to the nearest fruit's."""
    collided: bool

    @property
    def picked(self) -> bool:
        return self.outcome == "picked"

    def __str__(self) -> str:
        truth = "" if self.row == NO_FRUIT else f", ripeness {self.ripeness:.2f}, {1000 * self.error_m:.1f} mm off"
        return f"fruit {self.id}: {self.outcome}{truth}" + ", after touching the plant" * self.collided


class World:
    """Its frame has z up and the row along x, from 0 to `length_m`. Each view moves its clock on by one frame."""

    def __init__(
        self,
        seed: int,
        variety: str = "round",
        length_m: float = 0.6,
        size: tuple[int, int] = (640, 480),
        slip_share: float = 0.1,
    ) -> None:
        growth, self._noise, self._luck = np.random.default_rng(seed).spawn(3)
        scene = tomato_row(growth, travel_m=length_m, variety=variety)
        self.plants = Plants(scene, (-BEYOND_PATH_M, length_m + BEYOND_PATH_M))
        self.length_m, self.camera, self._slip_share = length_m, WRIST_CAMERA.resized(*size), slip_share
        self._frames = 0
        self._rendered_centres_m = np.empty(0)
        self._rendered_view: object = None
        self.truth: View
        """Of the last view. Its fruit's ids are their rows in `plants.fruit`."""

    @property
    def time_s(self) -> float:
        return self._frames / FRAME_RATE

    def view(self, pose: np.ndarray, opening_m: float) -> RgbdFrame:
        self._frames += 1
        centres_m = self.plants.centres_m(self.time_s)[self.plants.hanging]
        if not np.array_equal(centres_m, self._rendered_centres_m):
            self._renderer, self._rendered_centres_m = Renderer(self.plants.scene(self.time_s)), centres_m
        if (view := (self._renderer, pose.tobytes(), opening_m)) != self._rendered_view:  # At rest, only noise is new.
            self.truth = self._with_fingers(self._renderer.render(self.camera, pose), opening_m)
            self._rendered_view = view
        (color,) = sense_color(self._noise, self.truth.color)
        depth_m = sense_depth(self._noise, self.truth.depth_m, self.camera, **WRIST_DEPTH)
        stamp_ns = START_NS + self._frames * 10**9 // FRAME_RATE
        return RgbdFrame(color, depth_m, self.camera, stamp_ns, f"{self._frames:06d}", pose=pose)

    def _with_fingers(self, plants: View, opening_m: float) -> View:
        fingers = fingers_view(self.camera, round(opening_m, 2))
        in_front = (fingers.depth_m > 0) & ((fingers.depth_m < plants.depth_m) | (plants.depth_m == 0))
        covered = np.array([in_front[y1:y2, x1:x2].mean() for x1, y1, x2, y2 in plants.tomatoes.boxes_xyxy.astype(int)])
        rows = np.flatnonzero(self.plants.hanging)[plants.tomatoes.ids.astype(int)]
        return replace(
            plants,
            color=np.where(in_front[..., None], fingers.color, plants.color),
            depth_m=np.where(in_front, fingers.depth_m, plants.depth_m),
            tomatoes=replace(plants.tomatoes, ids=rows.astype(str)),
            hidden=1 - (1 - plants.hidden) * (1 - covered),
        )

    def fruit_at(self, centre_m: np.ndarray) -> tuple[int, float]:
        """The hanging fruit that holds this point, or NO_FRUIT, and the distance to the nearest one's centre."""
        gaps_m = np.linalg.norm(self.plants.centres_m(self.time_s) - centre_m, axis=1)
        gaps_m[~self.plants.hanging] = np.inf
        row = int(gaps_m.argmin())
        return row if gaps_m[row] <= self.plants.fruit.diameters_m[row] / 2 else NO_FRUIT, float(gaps_m[row])

    def collides(self, centre_m: np.ndarray, approach: np.ndarray, opening_m: float) -> bool:
        """Whether the gripper, taken as the tube around its open fingers, would touch anything on its way in."""
        row, _ = self.fruit_at(centre_m)
        return bool(self.plants.blocked(row, centre_m, approach[None], opening_m / 2 + FINGER_M)[0])

    def grip(self, name: str, centre_m: np.ndarray, approach: np.ndarray, opening_m: float) -> Grip:
        row, error_m = self.fruit_at(centre_m)
        collided = self.collides(centre_m, approach, opening_m)
        if row == NO_FRUIT:
            return Grip(name, "nothing there", row, np.nan, error_m, collided)
        grip = Grip(name, "picked", row, float(self.plants.fruit.ripeness[row]), error_m, collided)
        self.plants.tug(row, self.time_s)
        if error_m > GRIP_TOLERANCE_M:
            return replace(grip, outcome="missed")
        if self._luck.uniform() < self._slip_share:
            return replace(grip, outcome="slipped")
        self.plants.hanging[row] = False
        return grip
