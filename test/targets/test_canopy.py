from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rgbd_perception.evaluation.canopy import CanopyTally
from rgbd_perception.frame import Camera, RgbdFrame
from rgbd_perception.results import BACKGROUND, CANOPY_STATES, SPIKE, STRAW, Result
from rgbd_perception.simulator.scene import look_at
from rgbd_perception.simulator.sequences import passes
from rgbd_perception.targets.canopy import CanopyGrid

CAMERA = Camera(480, 270, 270, 270, 239.5, 134.5)
FRAME_NS = 33_333_333
STANDING_AT, LODGED_AT, CUT_AT = (1.9, 0.9), (0.9, 0.6), (1.4, -0.6)


def header(x_m=0.0):
    return look_at(np.array([x_m, 0, 2.0]), np.array([x_m + 1, 0, 0.6]))


def field(pose, seed=0, all_standing=False):
    """Crop at y > 0, with grain from 0.7 to 0.9 m, or from 0.15 to 0.35 m where x < 1.5. Stubble at y < 0."""
    rng = np.random.default_rng(seed)
    rays = CAMERA.rays(np.indices((CAMERA.width, CAMERA.height)).T) @ pose[:3, :3].T
    depth_m, mask = np.zeros(rays.shape[:2]), np.zeros(rays.shape[:2], np.uint8)
    for low_m, label, holds in (
        (0.0, BACKGROUND, lambda x, y: y < 0),
        (0.15, SPIKE, lambda x, y: (y > 0) & (x < 1.5)),
        (0.7, SPIKE, lambda x, y: all_standing | (y > 0) & (x > 1.5)),
    ):
        ranges_m = (low_m + rng.uniform(0, 0.2 if label else 0.1, mask.shape) - pose[2, 3]) / rays[..., 2]
        hit = np.broadcast_to(
            holds(*(pose[:2, 3] + rays[..., :2] * ranges_m[..., None]).transpose(2, 0, 1)), mask.shape
        )
        depth_m[hit], mask[hit] = ranges_m[hit], label
    mask[(mask == SPIKE) & (rng.random(mask.shape) < 0.5)] = STRAW
    return mask, RgbdFrame(np.zeros((*mask.shape, 3), np.uint8), depth_m, CAMERA, seed * FRAME_NS, pose=pose)


def shifted(pose, offset):
    moved = pose.copy()
    moved[:3, 3] += offset
    return moved


def cell(canopy, place):
    (row,) = np.flatnonzero((np.abs(canopy.centres_xy_m - place) < canopy.cell_m / 2).all(axis=1))
    return CANOPY_STATES[canopy.states[row]], canopy.bottoms_m[row], canopy.tops_m[row], canopy.covers[row]


@pytest.mark.parametrize("offset", [(0, 0, 0), (0, 0, -0.6), (0, 0, 35), (500_000, 4_000_000, 120)])
@pytest.mark.parametrize("cell_m", [0.125, 0.25, 0.5])
def test_states_and_heights_wherever_the_frames_origin_is(offset, cell_m):
    mask, frame = field(header())
    canopy = CanopyGrid(cell_m).update(mask, replace(frame, pose=shifted(frame.pose, offset)))
    for place, state, bottom_m in ((STANDING_AT, "standing", 0.7), (LODGED_AT, "lodged", 0.15)):
        found = cell(canopy, np.add(place, offset[:2]))
        assert found[0] == state
        # All of this grain shows, so the allowance for hidden grain puts the bottom a little low.
        assert -0.07 < found[1] - offset[2] - bottom_m < 0
        assert found[2] - offset[2] == pytest.approx(bottom_m + 0.19, abs=0.02)
        assert found[3] == pytest.approx(0.5, abs=0.2)
    np.testing.assert_equal(cell(canopy, np.add(CUT_AT, offset[:2])), ("cut", np.nan, np.nan, 0))


@pytest.mark.parametrize("ground_m", [0, -1.5, 35])
def test_a_closed_canopy_that_shows_no_ground_is_standing(ground_m):
    mask, frame = field(header(), all_standing=True)
    canopy = CanopyGrid().update(mask, replace(frame, pose=shifted(frame.pose, (0, 0, ground_m))))
    assert {CANOPY_STATES[state] for state in canopy.states} - {"unknown"} == {"standing"}


def test_cells_without_depth_are_listed_as_unknown():
    mask, frame = field(header())
    frame.depth_m[:, :240] = 0
    np.testing.assert_equal(cell(CanopyGrid().update(mask, frame), STANDING_AT), ("unknown", np.nan, np.nan, 0))


def test_something_tall_that_is_no_crop_is_never_cut():
    mask, frame = field(header())
    canopy = CanopyGrid().update(np.zeros_like(mask), frame)
    assert (cell(canopy, STANDING_AT)[0], cell(canopy, CUT_AT)[0]) == ("unknown", "cut")


def test_depth_that_is_all_out_of_range_gives_only_unknown_cells():
    mask, frame = field(header())
    canopy = CanopyGrid().update(mask, replace(frame, depth_m=frame.depth_m * 10))
    assert len(canopy) and not canopy.states.any()


@pytest.mark.parametrize(
    "change",
    [{"pose": None}, {"pose": np.eye(4)}, {"depth_m": None}, {"camera": None}, {"fault": "the image is frozen"}],
    ids=str,
)
def test_there_is_no_canopy_without_3d_and_a_frame_with_z_up(change):
    mask, frame = field(header())
    assert CanopyGrid().update(mask, replace(frame, **change)) is None


def test_shaking_that_tf_does_not_know_of_is_smoothed():
    rng, grid, pooled, single = np.random.default_rng(0), CanopyGrid(), [], []
    for step in range(30):
        shaken = shifted(header(), (0, 0, 0.02 * np.sin(2 * step)))
        shaken[:3, :3] @= Rotation.from_rotvec(rng.normal(0, 0.01, 3)).as_matrix()
        mask, frame = field(shaken, step)
        frame = replace(frame, pose=header())
        pooled.append(cell(grid.update(mask, frame), STANDING_AT)[1])
        single.append(cell(CanopyGrid().update(mask, frame), STANDING_AT)[1])
    assert np.abs(np.diff(pooled)).mean() < np.abs(np.diff(single)).mean() / 4


def test_with_a_fixed_frame_cells_on_the_vehicle_do_not_lag():
    grid = CanopyGrid()
    for step in range(9):
        mask, frame = field(header(1 - step / 8), step)
        canopy = grid.update(mask, replace(frame, pose=header(), fixed_pose=frame.pose))
    assert (cell(canopy, (1.4, 0.6))[0], cell(canopy, (1.6, 0.6))[0]) == ("lodged", "standing")
    assert cell(canopy, (1.6, 0.6))[1] > 0.6


@pytest.mark.parametrize("stamp_ns", [10**10, 0, None])
def test_a_gap_a_rewind_or_a_lone_photo_keeps_nothing_of_the_past(stamp_ns):
    grid = CanopyGrid()
    grid.update(*field(header(), 5, all_standing=True))
    mask, frame = field(header())
    assert cell(grid.update(mask, replace(frame, stamp_ns=stamp_ns)), CUT_AT)[0] == "cut"


def test_a_simulated_field_is_judged_rightly_from_its_true_mask():
    shot = next(passes("rice", 1, 1, seed=511, size=(480, 270), speed_m_s=0))
    tally, canopy = CanopyTally(), CanopyGrid().update(shot.truth.labels, shot.frame)
    tally.add(shot.frame, shot.scene_truth | {"scene": 0}, Result(canopy=canopy))
    assert tally.figures()["cells rightly called"] > 0.85
    assert tally.figures()["grain bottom error, median mm"] < 30


def test_the_score_counts_unknown_as_wrong_only_where_depth_saw_the_crop():
    mask, frame = field(header(), all_standing=True)
    canopy = CanopyGrid().update(mask, frame)

    def score(found, top_m):
        cells = [[x, y, "standing", 0.6, top_m] for x in range(-4, 20) for y in range(-20, 20)]
        tally = CanopyTally()
        tally.add(frame, {"scene": 0, "canopy": {"cell_m": 0.25, "cells": cells}}, Result(canopy=found))
        return tally.figures()["cells rightly called"]

    assert score(canopy, 0.9) > 0.95
    assert (score(None, 0.9), score(None, 1.5)) == (0, None)
