from dataclasses import replace

import numpy as np
from helpers import CAMERA, blank_frame, box_of, tomatoes

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.overlay import CANOPY_COLORS, STEM_COLOR, WHITE, draw_overlay
from rgbd_perception.results import Canopy, Result

LEVEL_AT_1_M = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 1], [0, 0, 0, 1.0]])
FRAME = RgbdFrame(blank_frame().color, camera=CAMERA, pose=LEVEL_AT_1_M)
FRUIT = tomatoes([[430, 220, 530, 320]])


def inked(result, ink):
    """The box around what is drawn in about that colour, above the key."""
    image = draw_overlay(FRAME.color, result, FRAME)[:515].astype(int)
    return box_of((np.abs(image - ink) < 60).all(axis=2))


def test_the_stem_and_the_approach_are_drawn_as_the_camera_sees_them():
    stem_up = Result(replace(FRUIT, stems=np.array([[0, 0, 1.0]])))
    np.testing.assert_allclose(inked(stem_up, STEM_COLOR), [480, 190, 481, 271], atol=2)
    from_the_left = Result(replace(FRUIT, approaches=np.array([[0.8, -0.6, 0]])))
    np.testing.assert_allclose(inked(from_the_left, WHITE)[::2], [360, 481], atol=3)


def test_a_cell_is_outlined_at_the_top_of_its_grain_and_one_behind_the_camera_is_not():
    canopy = Canopy(0.25, np.array([[2, 0], [-2, 0]]), np.full(2, 0.3), np.full(2, 0.5), np.full(2, 2), np.zeros(2))
    np.testing.assert_allclose(inked(Result(canopy=canopy), CANOPY_COLORS[2]), [446, 396, 513, 414], atol=2)


def test_a_reason_takes_the_labels_place_and_a_fault_is_written_across_the_top():
    plain, refused, faulty = (
        draw_overlay(FRAME.color, result)
        for result in (Result(FRUIT), Result(replace(FRUIT, why_not=np.array(["too far"]))), Result(FRUIT, fault="TF"))
    )
    assert 200 < box_of((refused != plain).any(axis=2))[1] < 220
    assert box_of((faulty != plain).any(axis=2))[3] < 20
