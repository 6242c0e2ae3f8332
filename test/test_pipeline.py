from dataclasses import replace

import cv2
import numpy as np
import pytest

from rgbd_perception.errors import PerceptionError
from rgbd_perception.evaluation.metrics import match_boxes
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.pipeline import Pipeline
from rgbd_perception.results import SPIKE, STRAW
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.simulator.sensor import in_depth_view
from rgbd_perception.targets.spikes import find_spikes
from rgbd_perception.targets.track import Tracker


def test_visible_fruit_are_found_and_located(pipeline, shots):
    truth = shots[0].truth.tomatoes[shots[0].truth.hidden < 0.2]
    found = pipeline.process(replace(shots[0].frame, pose=None)).tomatoes
    rows, columns = match_boxes(truth.boxes_xyxy, found.boxes_xyxy)
    assert len(rows) >= 0.9 * len(truth) > 5
    assert np.mean(truth.maturities[rows] == found.maturities[columns]) >= 0.85
    errors_m = np.linalg.norm(truth.positions_m[rows] - found.positions_m[columns], axis=1)
    assert np.nanmedian(errors_m) <= 0.004
    assert found.located[columns][in_depth_view(truth.positions_m[rows])].mean() >= 0.9


def test_pick_targets_are_mature_fruit(pipeline, shots):
    tracker = Tracker()
    targets = [pipeline.process(replace(shot.frame, pose=None), tracker).pick_targets for shot in shots]
    assert len(targets[0]) == 0
    truth = shots[-1].truth.tomatoes
    gaps_m = np.linalg.norm(targets[-1].positions_m[:, None] - truth.positions_m[truth.maturities == 2], axis=2)
    assert len(gaps_m) > 0
    assert gaps_m.min(axis=1).max() <= 0.02


def test_colour_alone_gives_boxes_and_nothing_in_3d(pipeline, shots):
    frame, truth = shots[0].frame, shots[0].truth.tomatoes[shots[0].truth.hidden < 0.2]
    for blind in (replace(frame, depth_m=None), replace(frame, depth_m=0 * frame.depth_m), replace(frame, camera=None)):
        result = pipeline.process(blind)
        assert len(match_boxes(truth.boxes_xyxy, result.tomatoes.boxes_xyxy)[0]) >= 0.85 * len(truth)
        assert not result.tomatoes.located.any()
        assert result.pick_targets is None
        assert result.spikes is None


def test_rice_is_segmented_and_its_spike_layer_measured(pipeline, rice_shot):
    result = pipeline.process(rice_shot.frame)
    assert np.mean(result.rice_mask == rice_shot.truth.labels) >= 0.75
    assert {SPIKE, STRAW} <= set(np.unique(result.rice_mask))
    true_spikes = find_spikes(rice_shot.truth.labels, rice_shot.frame)
    assert np.mean(result.spikes.centres_m[:, 2]) == pytest.approx(true_spikes.centres_m[:, 2].mean(), abs=0.02)
    assert len(result.tomatoes) == 0


def test_highlight_removal_helps_and_leaves_most_pixels_alone(pipeline, shots):
    frame, truth = shots[0].frame, shots[0].truth
    clean = pipeline.process(frame, clean=True).clean
    assert cv2.PSNR(clean, truth.clean) > cv2.PSNR(frame.color, truth.clean) + 1
    assert np.mean((clean == frame.color).all(axis=2)) > 0.85


@pytest.mark.parametrize("size", [(1, 1), (333, 777), (1920, 1080)])
def test_any_size_works(pipeline, size):
    result = pipeline.process(RgbdFrame(np.full((size[1], size[0], 3), 90, np.uint8)), clean=True)
    assert result.rice_mask.shape == result.clean.shape[:2] == size[::-1]
    assert len(result.tomatoes) == 0


def test_a_strip_is_refused(pipeline):
    with pytest.raises(PerceptionError, match="too thin"):
        pipeline.process(RgbdFrame(np.zeros((1, 5000, 3), np.uint8)))


def test_only_the_wanted_crop_is_looked_for(shots):
    result = Pipeline(PipelineSettings(crops="rice", engine="torch", highlight_removal=False)).process(shots[0].frame)
    assert result.tomatoes is None
    assert np.mean(result.rice_mask > 0) < 0.02
    assert set(result.stage_ms) == {"segment", "spikes", "total"}
