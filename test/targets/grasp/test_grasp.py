from dataclasses import replace

import numpy as np
import pytest
from helpers import tomatoes
from scipy.spatial.transform import Rotation
from targets.scenes import CAMERA, Robot, Thing, at, leaf, render

from rgbd_perception.frame import Camera
from rgbd_perception.simulator.sensor import sense_depth
from rgbd_perception.targets.geometry import moved
from rgbd_perception.targets.grasp import corridors, find_approaches, grasp_rotations
from rgbd_perception.targets.locate import locate
from rgbd_perception.targets.obstacles import obstacle_points
from rgbd_perception.targets.probe import OUT_OF_VIEW, depth_along

FRUIT = Thing((0.05, 0.02, 0.5))
CENTRE = np.array(FRUIT.centre)
SIGHT = CENTRE / np.linalg.norm(CENTRE)


def approach(things, margin_m=0.015, spoil=lambda depth_m: depth_m):
    frame, boxes, _ = render(things)
    spoiled = replace(frame, depth_m=spoil(frame.depth_m))
    return find_approaches(locate(boxes, frame)[:1], spoiled, margin_m, np.full((1, 3), np.nan))[0][0]


def clearance_m(points_m, way):
    """From the axis of the last 15 cm of the way in."""
    before_m = (CENTRE - points_m) @ way
    aside_m = np.linalg.norm(np.cross(points_m - CENTRE, way), axis=1)
    return aside_m[(before_m > 0) & (before_m < 0.15)].min(initial=np.inf)


def test_a_free_fruit_is_taken_along_the_line_of_sight_also_beside_a_kinects_shadow():
    assert approach([FRUIT]) @ SIGHT > 0.999
    further = Thing(1.4 * CENTRE)
    assert (
        approach([further], spoil=lambda depth_m: sense_depth(np.random.default_rng(1), depth_m, CAMERA)) @ SIGHT
        > 0.999
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_way_in_goes_round_a_wire(seed):
    rng = np.random.default_rng(seed)
    rotation = Rotation.from_rotvec(rng.uniform(0, 7) * SIGHT).as_matrix()
    middle = CENTRE - rng.uniform(0.05, 0.11) * SIGHT + rng.uniform(0.031, 0.036) * rotation[:, 0]
    way = approach([FRUIT, Thing(middle, (0.003, 0.5, 0.003), None, rotation)])
    assert clearance_m(middle + np.linspace(-0.2, 0.2, 400)[:, None] * rotation[:, 1], way) > 0.042


def test_the_margin_decides_whether_a_gap_is_wide_enough():
    gap = [FRUIT, *(leaf(CENTRE + np.array([side, 0, -0.03]), (0.16, 0.6, 0.002)) for side in (-0.136, 0.13))]
    assert np.isfinite(approach(gap, 0.01)).all()
    assert np.isnan(approach(gap, 0.04)).all()


def without_depth(left, right):
    def spoil(depth_m):
        columns = np.arange(CAMERA.width)
        return depth_m * ~((depth_m > 0.6) & (columns >= left) & (columns < right))

    return spoil


def test_unknown_space_is_not_free():
    assert np.isnan(approach([FRUIT], spoil=without_depth(0, 480))).all()
    assert not approach([FRUIT], spoil=without_depth(0, 270))[0] > SIGHT[0] - 0.1
    at_the_edge = Thing((0, 0.215, 0.5))
    assert not approach([at_the_edge])[1] < 0.4


def test_the_way_in_to_a_fruit_on_a_table_is_from_above():
    table = Rotation.from_rotvec((-0.9, 0, 0)).as_matrix()
    way = approach([FRUIT, Thing(CENTRE + 0.031 * table[:, 2], (0.7, 0.7, 0.002), None, table)])
    assert way @ table[:, 2] > np.cos(np.radians(42))


def test_outer_fruit_of_a_truss_come_first():
    truss = [Thing((0.08 * k, 0, 0.6)) for k in (0, 1, -1, 2, -2)]
    result = Robot(gripper_margin=0.005).look(truss, frames=3)
    assert np.abs(result.pick_targets.positions_m[0, 0]) < 0.01
    assert np.abs(result.grasps.positions_m[:, 0]) == pytest.approx([0.16, 0.16, 0, 0.08, 0.08], abs=0.005)


@pytest.mark.parametrize(
    ("way", "stem", "x"),
    [
        ((0, 0, 1), (0.6, 0, 0.8), (1, 0, 0)),
        ((0, 0, 1), 3 * (np.nan,), (0, -1, 0)),
        ((1, 0, 0), 3 * (np.nan,), (0, 0, 1)),
        ((1, 0, 0), (-1, 0, 0), (0, 0, 1)),
    ],
)
def test_a_grasp_has_z_along_the_approach_and_x_towards_the_stem_or_up(way, stem, x):
    fruit = tomatoes([[0, 0, 1, 1]], approaches=np.array([way], float), stems=np.array([stem], float))
    (rotation,) = grasp_rotations(fruit)
    assert rotation[:, 2] == pytest.approx(way) and rotation[:, 0] == pytest.approx(x)
    assert np.linalg.det(rotation) == pytest.approx(1)


def test_obstacles_hold_a_wire_and_unripe_fruit_but_not_the_offered_one():
    green, wire = Thing((-0.15, 0, 0.5), ripeness=0.1), leaf((0.2, 0, 0.45), (0.003, 0.4, 0.003))
    robot, pose = Robot(fixed_frame="odom"), at(0.03, turn=(0, 0.1, 0))
    result = robot.look([FRUIT, green, wire], pose, frames=3)
    points_m = moved(obstacle_points(robot.frame, result), pose)
    nearest_m = [np.linalg.norm(points_m - thing.centre, axis=1).min() for thing in (FRUIT, green, wire)]
    assert nearest_m[0] > 0.1 and nearest_m[1] < 0.035 and nearest_m[2] < 0.01
    assert len(obstacle_points(replace(robot.frame, depth_m=None), result)) == 0


@pytest.mark.parametrize(
    "lens", [((), "plumb_bob"), ((0.14, -0.2, 0.002, 0.002, 0.08), "plumb_bob"), ((0.02, 0, 0, 0), "equidistant")]
)
def test_depth_is_read_through_the_lens(lens):
    camera = Camera(480, 270, 350, 350, 239.5, 134.5, *lens)
    frame, _, _ = render([], camera=camera)
    frame = replace(frame, depth_m=1 + np.add.outer(np.arange(270), np.arange(480)) / 1000)
    pixels = np.random.default_rng(0).uniform(2, (477, 267), (200, 2))
    assert depth_along(frame, camera.rays(pixels).T[None])[0] == pytest.approx(
        1 + pixels.sum(axis=1) / 1000, abs=0.0025
    )
    assert (depth_along(frame, np.array([[[3.0, 0], [0, 0.1], [1, -1]]])) == OUT_OF_VIEW).all()


@pytest.mark.parametrize("distance_m", [0.24, 0.3, 0.5])
@pytest.mark.parametrize("size_m", [0.025, 0.06])
def test_the_whole_way_in_is_checked_from_near_and_for_small_fruit(distance_m, size_m):
    """A wire crosses the line of sight's corridor near its far end."""
    wire = np.array([size_m / 2 + 0.008, 0, distance_m - 0.14])
    way = approach([Thing((0, 0, distance_m), size_m), leaf(wire, (0.003, 0.2, 0.003))])
    assert not way[2] > 0.99


def test_a_corridor_that_reaches_past_the_rays_is_not_free():
    """For a gripper of 17 mm radius, 0.15 m at 55° ends over 7 radii aside."""
    nothing_there = np.full((1, corridors.RAYS), np.inf, np.float32)
    (clearances,) = corridors.clearances(nothing_there, np.array([0.03]), np.array([0.017]), 0.5)
    assert clearances[0] == 0.5 and clearances[-1] < 0


def test_the_way_in_is_searched_for_in_every_third_frame_at_30_hz():
    robot, wire = Robot(), leaf(CENTRE - 0.1 * SIGHT + (0.03, 0, 0), (0.003, 0.5, 0.003))
    assert robot.look([FRUIT], frames=3).grasps.approaches[0] @ SIGHT > 0.999
    assert robot.look([FRUIT, wire], frames=3).grasps.approaches[0] @ SIGHT < 0.99


@pytest.mark.parametrize("size_m", [0.03, 0.06, 0.1])
def test_a_grasp_lasts_while_the_camera_closes_in_until_the_way_in_overfills_the_image(size_m):
    robot, things = Robot(5, fixed_frame="odom"), [Thing((0, 0, 0.5), size_m)]
    robot.look(things, frames=3)
    for z in np.arange(0.02, 0.29, 0.02):
        assert robot.look(things, at(z=z)).grasps.approaches[0, 2] > 0.999


def lined_up_against_the_sky(things=(), moves=True, frames=1):
    """The grasps after a fruit was seen with a wall behind it, and the wall then gives no depth."""
    robot = Robot(5, fixed_frame="odom")
    assert len(robot.look([FRUIT], frames=3).grasps) == 1
    robot.farthest_m = 1
    return robot.look([FRUIT, *things], at(*SIGHT * 0.05 * moves), frames=frames).grasps


def test_a_way_in_that_was_seen_free_stands_when_the_arm_moves_and_gets_the_sky_behind_it():
    assert lined_up_against_the_sky(frames=3).approaches[0] @ SIGHT > 0.999


@pytest.mark.parametrize(
    "change",
    [
        {"moves": False},
        {"frames": 26},
        {"things": [leaf(CENTRE - 0.1 * SIGHT + (0.036, 0, 0), (0.004, 0.5, 0.004))]},
    ],
    ids=["depth is lost at rest", "it was seen too long ago", "a wire has come into it"],
)
def test_a_way_in_that_was_seen_free_is_withdrawn(change):
    assert not lined_up_against_the_sky(**change)
