from dataclasses import replace

import numpy as np
import pytest
from targets.scenes import GREEN, Robot, Thing, at, detections, leaf, render, row, worst_error_m

from rgbd_perception.targets.track import Tracker

LONE = Thing((0, 0, 0.55))
AROUND = [Thing((x, y, 0.8), ripeness=GREEN) for x, y in ((-0.3, -0.1), (0.25, 0.15), (0.3, -0.2), (-0.2, 0.2))]


@pytest.mark.parametrize("things", [row(), [LONE]], ids=["a row", "one fruit"])
def test_a_fruit_keeps_its_id_when_the_wrist_turns_away_and_back(things):
    robot = Robot(10, fixed_frame="odom")
    before = robot.look(things, frames=4)
    for yaw in (0.5, 1, 1.5):
        robot.look(things, at(turn=(0, yaw, 0)))
    robot.look(things, at(turn=(0, 2, 0)), frames=8)
    assert set(robot.states.values()) == {"unseen"}
    after = robot.look(things)
    assert list(after.tomatoes.ids) == list(before.tomatoes.ids)
    assert set(robot.states.values()) == {"seen"}


@pytest.mark.parametrize(
    "things",
    [row(1, -0.3, 3), row(2, -0.3, 3, 0.05, 0.03), row(3, -0.3, 0.4) + row(4, 3, 3.4), row(5, -0.1, 3, 0.9)],
    ids=["round", "cherry", "a gap in the row", "few fruit"],
)
def test_out_and_back_with_drifting_odometry(things):
    robot = Robot(5, fixed_frame="odom")
    for step, x in enumerate([*np.arange(0, 3, 0.1), *np.arange(3, -0.01, -0.1)]):
        assert robot.look(things, at(x), tf=at(x + 0.02 * 0.1 * step)).fault is None
    assert np.mean([len(names) for names in robot.ids.values() if names]) <= 1.05
    assert len(robot.states) == pytest.approx(len(things), rel=0.05)
    assert "gone" not in robot.states.values()


@pytest.mark.parametrize("fixed_frame", ["odom", ""])
def test_gone_means_that_depth_passed_through(fixed_frame):
    robot = Robot(10, fixed_frame=fixed_frame)
    robot.look([LONE, *AROUND], frames=4)
    name = robot.id_of(0)
    robot.look([leaf((0, 0, 0.4)), *AROUND], frames=8)
    assert robot.states[name] == "unseen"
    robot.look([LONE, *AROUND], frames=4, boxes=detections([]))
    assert robot.states[name] == "unseen"
    assert robot.look([LONE, *AROUND], frames=3).pick_targets.ids.tolist() == [name]
    robot.look(AROUND, frames=3)
    assert robot.states[name] == "gone"
    assert name not in robot.look([LONE, *AROUND], frames=3).tomatoes.ids


def test_a_fruit_that_is_only_ever_glimpsed_keeps_its_id_and_is_mapped_at_the_third_time():
    robot = Robot(2, fixed_frame="odom")
    for visit in range(3):
        assert len(robot.states) == 0, visit
        robot.look([LONE])
        robot.look([LONE], at(turn=(0, 2, 0)), frames=5)
    assert robot.states == {robot.id_of(0): "unseen"}


def test_a_fruit_that_has_ripened_in_a_week_keeps_its_id():
    robot = Robot(fixed_frame="odom")
    robot.look([replace(LONE, ripeness=GREEN)], frames=3)
    robot.frames += 7 * 24 * 3600 * 30
    assert robot.look([LONE], frames=12).pick_targets.ids.tolist() == [robot.id_of(0)]


def test_unknown_depth_is_not_an_empty_place():
    robot = Robot(fixed_frame="odom")
    robot.look([LONE, *AROUND], frames=4)
    robot.nearest_m = 0.6
    robot.look([leaf((0, 0, 0.4)), *AROUND], frames=5)
    assert robot.states[robot.id_of(0)] == "unseen"


def test_a_fruit_that_failed_twice_is_not_offered_again_until_the_map_is_cleared():
    robot, things = Robot(10, tracker=Tracker("a-"), fixed_frame="odom"), [LONE, Thing((0.3, 0, 0.8))]
    first, second = robot.look(things, frames=3).grasps.ids.tolist()
    assert robot.tracker.report_failure(first)
    assert robot.look(things).grasps.ids.tolist() == [second, first]
    robot.look(things, at(turn=(0, 2, 0)), frames=8)
    robot.tracker.report_failure(first)
    assert robot.look(things, frames=4).tomatoes.why_not.tolist() == ["failed", ""]
    assert robot.states == {first: "failed", second: "seen"}
    robot.tracker.clear_map()
    assert robot.states == {}
    assert len(set(robot.look(things, frames=3).pick_targets.ids) - {first, second}) == 2


def test_failures_pass_to_another_tracker_by_their_places():
    things = [LONE, Thing(np.add(LONE.centre, (0.07, 0, 0)))]
    before, after = (Robot(tracker=Tracker(prefix), fixed_frame="odom") for prefix in ("a-", "b-"))
    before.look(things, frames=3)
    for index in (0, 0, 1):
        before.tracker.report_failure(before.id_of(index))
    after.tracker.inherit_failures(before.tracker.failed_places())
    after.look(things, at(turn=(0, 2, 0)), frames=3)
    assert after.tracker.failed_places() == before.tracker.failed_places()
    result = after.look(things, at(0.05), frames=3)
    assert result.tomatoes.failures.tolist() == [2, 1] and result.tomatoes.why_not.tolist() == ["failed", ""]
    assert [place.failures for place in after.tracker.failed_places()] == [2, 1]


@pytest.mark.parametrize("name", ["", "a-", "a-0", "a-01", "1", "b-1", "a-99", "a--1", "a-" + 30 * "9", "a-\u0661"])
def test_the_failure_of_an_unknown_id_is_ignored(name):
    robot = Robot(tracker=Tracker("a-"), max_attempts=1)
    robot.look([LONE], frames=3)
    robot.look([LONE, AROUND[0]])
    robot.tracker.reset()
    assert not robot.tracker.report_failure(name)
    assert "failed" not in robot.states.values()


def test_a_full_map_forgets_its_oldest_fruit():
    robot = Robot(2, tracker=Tracker(capacity=40), fixed_frame="odom")
    for stop in range(8):
        things = row(stop, 5 * stop - 0.4, 5 * stop + 0.4)
        result = robot.look(things, at(5 * stop), frames=4)
        assert result.pick_targets
    assert 30 <= len(robot.states) <= 40
    assert "1" not in robot.states and set(result.pick_targets.ids) <= set(robot.states)


def go_in(robot, things, tf_share=1.0):
    robot.look(things, frames=4)
    return [robot.look(things, at(z=z), tf=at(z=z * tf_share)) for z in np.linspace(0, 0.47, 16)]


@pytest.mark.parametrize("nearest_m", [0.2, 0.5, 9], ids=["a wrist camera", "a Kinect", "no depth at all"])
def test_the_last_centimetres_come_from_the_map(nearest_m):
    robot = Robot(10, fixed_frame="odom")
    robot.look([LONE], frames=3)
    robot.nearest_m = nearest_m
    results = go_in(robot, [LONE], tf_share=1.02)
    for result in results:
        assert result.grasps.ids.tolist() == [robot.id_of(0)]
    last = results[-1].grasps
    error_m = last.positions_m[0] - (0, 0, 0.55 + 0.02 * 0.47)  # The fruit's place as the arm's odometry has it.
    assert error_m @ np.linalg.solve(last.covariances_m2[0], error_m) < 2.8**2
    assert np.trace(last.covariances_m2[0]) > np.trace(results[0].grasps.covariances_m2[0])


def test_a_box_that_is_drawn_too_small_from_very_near_does_not_move_the_fruit():
    beef, robot = replace(LONE, size=0.09), Robot(10, fixed_frame="odom")
    for z in (0, 0, 0, 0.1, 0.2, 0.3):
        robot.look([beef], at(z=z))
    box = render([beef], at(z=0.4))[1].boxes_xyxy
    small = detections(box + 0.06 * (box[0, 2] - box[0, 0]) * np.array([1, 1, -1, -1]))
    targets = robot.look([beef], at(z=0.4), frames=4, boxes=small).pick_targets
    assert len(targets) == 1 and worst_error_m(targets, [beef]) < 0.001


def test_no_depth_no_position_without_a_fixed_frame_or_from_afar():
    assert not go_in(Robot(10, nearest_m=0.2), [LONE])[-1].tomatoes.located.any()
    robot = Robot(fixed_frame="odom")
    robot.look(AROUND, frames=4)
    robot.nearest_m = 1
    assert not robot.look(AROUND).tomatoes.located.any()


@pytest.mark.parametrize("change", [{"centre": (0.025, 0, 0.55)}, {"ripeness": GREEN}, {"size": 0.025}])
def test_a_box_that_is_not_the_remembered_fruits_is_not_offered(change):
    robot = Robot(10, nearest_m=0.3, fixed_frame="odom")
    robot.look([LONE], frames=4)
    assert robot.look([LONE], at(z=0.35)).pick_targets
    assert not robot.look([replace(LONE, **change)], at(z=0.35)).pick_targets


def test_a_second_box_without_a_position_does_not_take_a_fruits_id():
    robot = Robot(fixed_frame="odom")
    seen = robot.look([LONE], frames=3).tomatoes
    twice = seen[np.array([0, 0])].without_positions(np.array([0]))
    twice = twice.with_rows(np.array([1]), positions_m=np.add(seen.positions_m, (0, 0, 0.008)))
    ids = robot.tracker.update(twice, replace(robot.frame, stamp_ns=robot.frame.stamp_ns + 10**7)).ids
    assert ids[1] == seen.ids[0] != ids[0]


def test_one_poor_box_does_not_cost_a_fruit_its_id():
    robot = Robot(fixed_frame="odom")
    seen = robot.look([LONE], frames=4).tomatoes
    poor = seen.with_columns(positions_m=np.add(seen.positions_m, (0, 0, 0.015)), diameters_m=1.5 * seen.diameters_m)
    tracked = robot.tracker.update(poor, replace(robot.frame, stamp_ns=robot.frame.stamp_ns + 10**7))
    assert tracked.ids == seen.ids and tracked.diameters_m == pytest.approx(1.15 * seen.diameters_m)
