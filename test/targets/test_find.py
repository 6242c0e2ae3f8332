from dataclasses import replace

import numpy as np
import pytest
from targets.scenes import GREEN, TURNING, Robot, Thing, at, detections, leaf, render, row

from rgbd_perception.results import Tomatoes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.targets.find import find_targets
from rgbd_perception.targets.track import Tracker

THINGS = {
    "": Thing((0, 0, 0.6)),
    "unripe": Thing((0.15, 0, 0.6), ripeness=TURNING),
    "out of reach": Thing((0.5, 0.3, 1.2), 0.09),
    "outside workspace": Thing((-0.3, -0.15, 0.6)),
    "occluded": Thing((-0.15, 0.15, 0.6)),
    "no position": Thing((0.2, -0.15, 0.6), (0.06, 0.06, 0.001)),
}
SCENE = [*THINGS.values(), leaf((-0.19, 0.135, 0.54), (0.1, 0.1, 0.002))]


def test_each_fruit_that_is_not_offered_says_why():
    robot = Robot(workspace="-0.2 -1 0 1 1 2")
    assert robot.look(SCENE).tomatoes.why_not[0] == "unsteady"
    tomatoes = robot.look(SCENE, frames=2).tomatoes
    assert tomatoes.why_not.tolist() == list(THINGS)
    assert tomatoes.offered.tolist() == np.isfinite(tomatoes.approaches[:, 0]).tolist() == [True] + 5 * [False]
    frame, boxes, _ = render(SCENE)
    assert find_targets(boxes, frame, None, robot.settings).tomatoes.why_not[0] == "not tracked"


@pytest.mark.parametrize(
    ("settings", "count"),
    [({}, 1), ({"pick_maturity": "semi_mature"}, 2), ({"min_ripeness": 0.45}, 2), ({"min_ripeness": 0.95}, 0)],
)
def test_the_ripeness_that_is_offered_can_change_between_frames(settings, count):
    robot, things = Robot(), [THINGS[""], THINGS["unripe"], Thing((-0.15, 0, 0.6), ripeness=GREEN)]
    robot.look(things, frames=3)
    robot.settings = PipelineSettings(**settings)
    assert len(robot.look(things).pick_targets) == count


@pytest.mark.parametrize(
    ("fixed_frame", "reach_pose", "nearest_first"),
    [("", None, []), ("odom", None, [10, 10.15]), ("odom", at(-0.3), [10.15, 10]), ("odom", at(2), [])],
    ids=["target_frame", "the camera", "an arm beside it", "an arm far off"],
)
def test_where_reach_is_measured_from(fixed_frame, reach_pose, nearest_first):
    frame, boxes, _ = render([THINGS[""], Thing((0.15, 0, 0.6))])
    frame, tracker = replace(frame, pose=at(10), reach_pose=reach_pose), Tracker()
    results = [find_targets(boxes, frame, tracker, PipelineSettings(fixed_frame=fixed_frame)) for _ in range(3)]
    assert results[-1].pick_targets.positions_m[:, 0] == pytest.approx(nearest_first, abs=0.003)


def test_stems_and_covariances_turn_into_the_results_frame():
    centre, pose = np.array([0.3, -0.1, 0.5]), at(1, 2, 3, turn=(0.3, -1, 2))
    frame, boxes, _ = render([Thing(centre)])
    boxes = replace(boxes, stems=np.array([[0.0, 0, 1]]))  # Away from the camera.
    plain, turned = (
        find_targets(boxes, replace(frame, pose=p), None, PipelineSettings()).tomatoes for p in (None, pose)
    )
    rotation = pose[:3, :3]
    assert turned.stems[0] == pytest.approx(rotation @ centre / np.linalg.norm(centre), abs=0.01)
    assert turned.positions_m[0] == pytest.approx(rotation @ centre + pose[:3, 3], abs=0.003)
    assert turned.covariances_m2[0] == pytest.approx(rotation @ plain.covariances_m2[0] @ rotation.T)


@pytest.mark.parametrize("scale", [10, 0.1])
def test_depth_in_another_unit_is_named(scale):
    result = Robot().look(row(), depth_scale=scale)
    assert "depth unit" in result.fault and not result.tomatoes.located.any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fixed_frame", ["", "odom"])
def test_garbage_raises_nothing_and_no_id_comes_twice_in_a_frame(fixed_frame):
    rng, tracker, settings = np.random.default_rng(0), Tracker(), PipelineSettings(fixed_frame=fixed_frame)
    for n in range(60):
        pose = at(*rng.normal(0, 0.15, 3), turn=rng.normal(0, 0.2, 3)) if n % 5 == 0 else at()
        frame, boxes, _ = render([*row(n // 12), Thing((0.03, 0, 0.15))], pose)
        corners = rng.uniform(0, (470, 260), (6, 2))
        odd = np.hstack([corners, np.minimum(corners + np.exp(rng.uniform(0, 6, (6, 2))), (480, 270))])
        boxes = [detections([*boxes.boxes_xyxy, *odd]), boxes, Tomatoes()][rng.choice(3, p=(0.4, 0.5, 0.1))]
        change = [{}, {"depth_m": None}, {"camera": None}, {"pose": None}][rng.choice(4, p=(0.7, 0.1, 0.1, 0.1))]
        frame = replace(frame, **{"pose": at(), "stamp_ns": 10**8 * (n % 25)} | change)
        tomatoes = find_targets(boxes, frame, tracker, settings).tomatoes
        assert len(set(tomatoes.ids)) == len(tomatoes)
        assert np.isfinite(tomatoes.covariances_m2[tomatoes.located]).all()
    assert np.isfinite(tracker.fruit_map().positions_m).all()


def pieces(box):
    x1, y1, x2, y2 = box
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    return [(x1, y1, x + 10, y + 10), (x - 10, y1, x2, y + 10), (x1, y - 10, x2, y2)]


@pytest.mark.parametrize("with_whole", [False, True])
def test_the_boxes_of_one_near_fruit_become_one(with_whole):
    things = [Thing((0, 0, 0.11)), Thing((0.3, 0.1, 0.5))]
    whole, other = render(things)[1].boxes_xyxy
    tomatoes = Robot().look(things, boxes=detections([*pieces(whole), other, *[whole] * with_whole])).tomatoes
    assert tomatoes.positions_m == pytest.approx(np.array([thing.centre for thing in things]), abs=0.004)


def test_without_depth_the_track_joins_them():
    robot, things = Robot(10, nearest_m=0.2, fixed_frame="odom"), [THINGS[""]]
    robot.look(things, frames=3)
    boxes = detections(pieces(render(things, at(z=0.49))[1].boxes_xyxy[0]))
    assert robot.look(things, at(z=0.49), boxes=boxes).tomatoes.ids.tolist() == [robot.id_of(0)]


def test_near_fruit_that_touch_stay_apart():
    things = [Thing((0, 0, 0.15)), Thing((0.055, 0.01, 0.175)), Thing((-0.012, 0.02, 0.11), 0.02)]
    assert len(Robot().look(things).tomatoes) == 3


def test_one_box_around_three_known_fruit_is_not_offered():
    things = [Thing((x, y, 0.5), 0.03) for x, y in ((-0.015, 0.009), (0.015, 0.009), (0, -0.017))]
    boxes, robot = render(things)[1].boxes_xyxy, Robot(fixed_frame="odom")
    robot.look(things, frames=4)
    blurred = detections([(*boxes[:, :2].min(axis=0), *boxes[:, 2:].max(axis=0))])
    smear = [Thing((0, 0, 0.515), 0.062)]  # Depth that blur has made one ball of, too.
    assert not any(robot.look(smear, boxes=blurred).tomatoes.located.any() for _ in range(20))
    assert len(robot.look(things, frames=3).pick_targets) == len(robot.states) == 3


@pytest.mark.parametrize("distance_m", [0.11, 0.5])
def test_faint_boxes_change_no_sure_one_and_repeat_no_position(distance_m):
    things = [Thing((0, 0, distance_m))]
    (box,) = render(things)[1].boxes_xyxy
    boxes = replace(detections([box, box + 3, box - 2]), scores=np.array([0.9, 0.3, 0.02]))
    tomatoes = Robot().look(things, boxes=boxes).tomatoes
    assert np.array_equal(tomatoes.boxes_xyxy, boxes.boxes_xyxy)
    assert tomatoes.located.tolist() == [True, False, False]


def test_the_covariance_holds_a_beef_fruit_that_is_taken_for_a_ball():
    """It is tilted, and a leaf covers a corner of its box."""
    beef = Thing((0, 0, 0.8), (0.09, 0.09, 0.063), rotation=at(turn=(0.8, 0, 0))[:3, :3])
    found = Robot().look([beef, leaf((0.045, 0.045, 0.7), (0.09, 0.05, 0.002))]).tomatoes
    error_m = found.positions_m[0] - beef.centre
    assert error_m @ np.linalg.solve(found.covariances_m2[0], error_m) < 7.81
