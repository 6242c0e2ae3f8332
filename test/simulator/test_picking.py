import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rgbd_perception.simulator.picking.arm import Arm, Grasp, Offers
from rgbd_perception.simulator.picking.plants import SWING_ENDS_S, Plants
from rgbd_perception.simulator.picking.world import World
from rgbd_perception.simulator.scene import Fruit, Light, Scene
from rgbd_perception.simulator.shapes import UP, Surfaces, tubes, unit_sphere

AHEAD, FROM_THE_LEFT, FROM_THE_RIGHT = np.array([[0, 1, 0], [1, 0, 0], [-1, 0, 0.0]])
STEM_UP = np.column_stack([UP, np.cross(AHEAD, UP), AHEAD])
CENTRES_M = np.array([[0, 0, 1], [0.08, 0, 1]])


def two_fruit():
    """Side by side and 60 mm wide, the first on its stalk, and with a wire 100 mm before the second."""
    skin = Surfaces(CENTRES_M[:, None, None] + 0.03 * unit_sphere(15, 25), np.array([0.8, 0.1, 0.1]))
    fruit = Fruit(skin, CENTRES_M, np.full(2, 0.06), np.array([0.9, 0.1]), np.array([UP, UP]))
    curves = np.array([[(0, 0, 1.03), (0, -0.01, 1.06)], [(0.08, -0.1, 0.5), (0.08, -0.1, 1.5)]])
    scene = Scene(
        [Surfaces(tubes(curves, 0.001), np.full(3, 0.5))], Light.random(np.random.default_rng(0)), None, fruit
    )
    return Plants(scene, (-1, 1))


@pytest.fixture
def world(monkeypatch):
    monkeypatch.setattr("rgbd_perception.simulator.picking.world.Plants", lambda *_: two_fruit())
    return World(0, length_m=0.2, size=(96, 72), slip_share=0)


def test_wires_and_other_fruit_block_a_way_in_and_a_fruits_own_stalk_does_not():
    plants, ways = two_fruit(), np.array([AHEAD, FROM_THE_LEFT, FROM_THE_RIGHT])
    assert plants.blocked(0, CENTRES_M[0], ways, 0.04).tolist() == [False, False, True]
    assert plants.blocked(0, CENTRES_M[0], ways, 0.055).tolist() == [True, False, True]
    assert plants.blocked(1, CENTRES_M[1], ways, 0.04).tolist() == [True, True, False]
    plants.hanging[0] = False
    assert plants.blocked(1, CENTRES_M[1], ways, 0.04).tolist() == [True, False, False]


@pytest.mark.parametrize(("reach_m", "blocked"), [(0.025, False), (0.035, True)])
def test_a_stalk_that_grows_into_a_fruit_blocks_only_where_it_comes_out(reach_m, blocked):
    stalk = Surfaces(tubes(np.array([[(0, 0.1, 1), (0, -reach_m, 1.001)]]), 0.001), np.full(3, 0.5))
    plants = Plants(Scene([stalk], Light.random(np.random.default_rng(0)), None, two_fruit().fruit), (-1, 1))
    assert plants.blocked(0, CENTRES_M[0], AHEAD[None], 0.04).tolist() == [blocked]


@pytest.mark.parametrize(("off_m", "outcome"), [(0.005, "picked"), (0.02, "missed"), (0.04, "nothing there")])
def test_a_grip_is_judged_by_where_the_fruit_truly_is(world, off_m, outcome):
    grip = world.grip("a", CENTRES_M[0] - off_m * UP, AHEAD, 0.06)
    assert (grip.outcome, grip.error_m) == (outcome, pytest.approx(off_m))
    assert world.plants.hanging.tolist() == [outcome != "picked", True]


def test_a_neighbour_swings_towards_the_picked_fruits_place_and_comes_to_rest(world):
    world.grip("a", CENTRES_M[0], AHEAD, 0.06)
    assert world.plants.scene(0.15).fruit.centres_m[0, 0] < 0.07
    np.testing.assert_array_equal(world.plants.scene(SWING_ENDS_S).fruit.centres_m, CENTRES_M[1:])


def test_the_arm_looks_closer_at_a_target_without_a_grasp_and_turns_back_when_the_grasp_is_withdrawn(world):
    arm, nearest_m = Arm(world), np.inf
    while not arm.done:
        centre_m = CENTRES_M[0] + arm.drift_m
        distance_m = np.linalg.norm(arm.look().pose[:3, 3] - centre_m)
        grasps = [Grasp("a", centre_m, STEM_UP, 0.06)] if 0.3 < distance_m < 0.4 else []
        assert arm.follow(Offers(grasps, {"a": centre_m})) is None
        nearest_m = min(nearest_m, distance_m)
    assert (arm.turned_back, nearest_m) == (1, pytest.approx(0.29))


def test_the_arm_tries_a_fruit_again_from_another_side(world):
    arm, aslant = Arm(world), Rotation.from_rotvec((0, 0, 0.5)).as_matrix() @ STEM_UP
    grip = None
    while not (grip or arm.done):
        centre_m = CENTRES_M[0] + arm.drift_m
        far = int(np.linalg.norm(arm.look().pose[:3, 3] - centre_m) > 0.3)
        grasps = (
            [Grasp("a", centre_m, aslant, 0.06)] if arm.turned_back else [Grasp("a", centre_m, STEM_UP, 0.06)] * far
        )
        grip = arm.follow(Offers(grasps, {"a": centre_m}))
    assert grip.picked and arm.turned_back == 1 and not arm.drift_m.any()


def test_the_arm_picks_what_it_is_offered_and_its_camera_sees_that(world):
    arm, grips = Arm(world), []
    while not arm.done:
        frame = arm.look()
        offers = [] if grips else [Grasp("a", CENTRES_M[0] + arm.drift_m, STEM_UP, 0.06)]
        if grip := arm.follow(Offers(offers, {})):
            grips.append(grip)
            assert frame.color[36, 48, 0] > 2 * int(frame.color[36, 48, 1])
            assert frame.depth_m[36, 48] == 0  # Nearer than the camera can measure.
    assert [str(grip) for grip in grips] == ["fruit a: picked, ripeness 0.90, 0.0 mm off"]
    assert world.truth.tomatoes.ids.tolist() == ["1"]
    assert 0 < world.truth.depth_m[36, 2] < 0.1  # A finger.
    assert arm.drift_m == pytest.approx([0.008, 0, 0])
