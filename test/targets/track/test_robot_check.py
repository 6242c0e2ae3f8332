import numpy as np
import pytest
from targets.scenes import Robot, Thing, at, row, worst_error_m

ROW, LONE = row(spacing=0.15), [Thing((0.1, 0, 0.7))]
BOTH = pytest.mark.parametrize("things", [ROW, LONE], ids=["a row", "one fruit"])


def started(things, rate_hz=30, **look):
    robot = Robot(rate_hz, fixed_frame="odom")
    assert robot.look(things, frames=4, **look).pick_targets
    return robot


@BOTH
def test_tf_jumps_for_one_frame(things):
    robot = started(things)
    result = robot.look(things, tf=at(0.1))
    assert "TF jumped" in result.fault
    assert not result.pick_targets and "fault" in result.tomatoes.why_not
    result = robot.look(things, frames=4)
    assert result.fault is None and result.pick_targets
    assert all(len(names) == 1 for names in robot.ids.values())


@BOTH
def test_after_a_jump_that_stays_the_fruit_must_hold_still_for_a_while(things):
    robot = started(things, rate_hz=5)
    assert not robot.look(things, tf=at(0.3), frames=8).pick_targets
    assert robot.look(things, tf=at(0.3), frames=4).pick_targets
    assert len(robot.states) == len(things) and "gone" not in robot.states.values()


@BOTH
def test_stuck_tf_is_a_fault_even_when_the_camera_has_stopped(things):
    robot = started(things, rate_hz=5)
    for x in np.arange(0.01, 0.15, 0.01):
        assert worst_error_m(robot.look(things, at(x), tf=at()).pick_targets, things) < 0.025
    result = robot.look(things, at(x), tf=at(), frames=14)
    assert "TF stood still" in result.fault and not result.pick_targets
    assert robot.look(things, at(x), frames=4).pick_targets


@pytest.mark.parametrize(("scale", "step_m"), [(0.25, 0.005), (0.8, 0.015), (1.3, 0.015)])
def test_depth_of_the_wrong_scale(scale, step_m):
    things = [Thing((*thing.centre[:2], 0.7), 0.08) for thing in ROW]
    robot = started(things, rate_hz=10, depth_scale=scale)
    path = step_m * np.arange(16)
    for x in (*path, *path[::-1]):
        result = robot.look(things, at(x), depth_scale=scale)
    assert "depth scale" in result.fault and not result.pick_targets
    assert float(result.fault.split(" times")[0].split()[-1]) == pytest.approx(scale, abs=0.05)


def test_a_wrong_mount_is_named_and_the_fault_ends_once_tf_is_proved_right():
    robot, wrong = Robot(10, fixed_frame="odom"), at(turn=(0, 0, 0.3))
    robot.look(ROW, tf=wrong, frames=3)
    for x in np.arange(0, 0.2, 0.02):
        result = robot.look(ROW, at(x), tf=at(x) @ wrong)
    assert "mount_pose" in result.fault
    results = [robot.look(ROW, at(x)) for x in np.arange(0.2, -0.2, -0.02)]
    assert results[3].fault and results[-1].fault is None and results[-1].pick_targets


@pytest.mark.parametrize("moving_at_first", [False, True])
def test_late_stamps_are_named_and_do_no_harm_at_rest(moving_at_first):
    robot = Robot(20, fixed_frame="odom")
    path = np.concatenate([np.zeros(0 if moving_at_first else 6), np.linspace(0, 0.3, 16), np.full(48, 0.3)])
    results = [robot.look(ROW, at(x), tf=at(later)) for x, later in zip(path, path[2:], strict=False)]
    assert any("stamps" in (result.fault or "") for result in results)
    assert results[-1].fault is None and results[-1].pick_targets


def test_a_sound_robot_with_drift_and_jitter_is_never_faulted():
    robot, rng = Robot(10, fixed_frame="odom"), np.random.default_rng(0)
    for t in np.arange(0, 4, 0.1):
        x, z, turn = 0.3 * np.sin(2 * t), 0.15 * np.sin(t), (0.1 * np.sin(3 * t), 0.3 * np.sin(t), 0.3 * t)
        tf = at(1.02 * x, 0, z, turn) @ at(*rng.normal(0, 0.001, 3), rng.normal(0, 0.002, 3))
        assert robot.look(ROW, at(x, 0, z, turn), tf=tf).fault is None


def test_a_swinging_fruit_is_held_back_alone():
    robot = started([*ROW, *LONE], rate_hz=10)
    result = robot.look([*ROW, Thing((0.125, 0, 0.7))])
    assert result.fault is None and result.pick_targets
    assert result.tomatoes.why_not[-1] == "unsteady" and len(robot.ids[len(ROW)]) == 1


def test_a_lone_fruit_that_is_carried_off_leaves_no_lasting_fault():
    robot = started(LONE, rate_hz=5)
    for x in np.arange(0.1, 0.3, 0.02):
        robot.look([Thing((x, 0, 0.7))])
    assert robot.look([Thing((-0.2, 0, 0.6), 0.08)], frames=14).pick_targets


@pytest.mark.parametrize("step_m", [0.002, 0.005, 0.01])
def test_stuck_tf_is_found_when_the_fruit_stray_one_after_another(step_m):
    """Larger and further fruit are less sure, so each passes its tolerance in another frame."""
    things = [Thing((0.17 * k - 0.35, 0, 0.55 + 0.15 * k), 0.035 + 0.022 * k) for k in range(5)]
    robot = Robot(fixed_frame="odom", reach=2)
    assert robot.look(things, frames=4).pick_targets
    results = [robot.look(things, at(x), tf=at()) for x in np.arange(step_m, 0.08, step_m)]
    assert results[-1].fault and max(worst_error_m(result.pick_targets, things) for result in results) < 0.03
