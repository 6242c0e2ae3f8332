"""Two fingers, with the camera in the palm between them. Lengths are in the camera's optical frame."""

from __future__ import annotations

import functools

import numpy as np

from rgbd_perception.frame import Camera
from rgbd_perception.simulator.renderer import Renderer, View
from rgbd_perception.simulator.scene import Light, Scene
from rgbd_perception.simulator.shapes import Surfaces, tubes

FINGER_LENGTH_M = 0.09
"""From the camera to the centre of a gripped fruit."""
FINGER_M = 0.01
"""A finger's thickness. The default `gripper_margin` leaves 5 mm beside it for errors."""
WIDE_OPEN_M = 0.13
GRIP_TOLERANCE_M = 0.01
"""Closing fingers lose a fruit whose centre is farther than this from theirs."""
FINGER_COLOR = np.array([0.35, 0.36, 0.4])
_LAMP = Light(np.array([0.0, -0.6, -0.8]), np.full(3, 0.6), np.full(3, 0.6), np.zeros(3), shininess=30)


@functools.lru_cache(16)
def fingers_view(camera: Camera, opening_m: float) -> View:
    """The fingers alone: depth is 0 wherever they do not show."""
    aside_m = (opening_m + FINGER_M) / 2
    knots = np.array([(aside_m, 0, z) for z in np.linspace(0.001, FINGER_LENGTH_M, 4)])
    fingers = Surfaces(tubes(np.stack([knots, knots * (-1, 1, 1)]), FINGER_M / 2, 8), FINGER_COLOR, gloss=0.3)
    return Renderer(Scene([fingers], _LAMP, np.eye(4))).render(camera, np.eye(4))
