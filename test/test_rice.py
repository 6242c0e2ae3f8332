"""The shipped segmenter on a field at harvest."""

from dataclasses import replace

import numpy as np
import pytest

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.image_files import read_color
from rgbd_perception.results import BACKGROUND, SPIKE
from rgbd_perception.simulator.sequences import passes


@pytest.mark.parametrize(
    ("weather", "seed", "least_gain"),
    [
        ("dust", 204, 0.05),
        pytest.param("dusk", 500, 0.02, marks=pytest.mark.xfail(reason="a known miss: depth gains nothing on these")),
    ],
)
def test_depth_helps_in_poor_sight(pipeline, weather, seed, least_gain):
    shots = list(passes("rice", 4, 1, seed=seed, size=(640, 360), speed_m_s=0, weather=weather))
    truth = np.array([shot.truth.labels for shot in shots])

    def mean_iou(**changes):
        found = np.array([pipeline.process(replace(shot.frame, **changes)).rice_mask for shot in shots])
        return np.mean([((found == c) & (truth == c)).sum() / ((found == c) | (truth == c)).sum() for c in range(3)])

    assert mean_iou() > mean_iou(depth_m=None) + least_gain


def test_a_real_cut_edge_is_crop_on_one_side_only(pipeline, real_data):
    mask = pipeline.process(RgbdFrame(read_color(real_data / "rice-ground/cut_edge.jpg"))).rice_mask
    golden, stubble, soil = mask[:, 560:], mask[:, :400], mask[700:, 380:470]
    assert np.mean(golden != BACKGROUND) >= 0.85 and np.mean(golden == SPIKE) >= 0.15
    assert np.mean(stubble == SPIKE) <= 0.03 and np.mean(soil != BACKGROUND) <= 0.4
