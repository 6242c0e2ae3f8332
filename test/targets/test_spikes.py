import numpy as np
from helpers import CAMERA

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import SPIKE, STRAW
from rgbd_perception.targets.spikes import find_spikes


def test_spikes_part_by_depth_and_a_spilling_mask_does_not_reach_the_ground():
    mask, depth_m = np.full((540, 960), STRAW, np.uint8), np.full((540, 960), 2.0, np.float32)
    mask[207:333, 477:543] = SPIKE  # Three pixels too wide all round.
    depth_m[210:330, 480:510], depth_m[210:330, 510:540] = 0.9, 1.2
    frame = RgbdFrame(np.zeros((540, 960, 3), np.uint8), depth_m, CAMERA)
    spikes = find_spikes(mask, frame)
    np.testing.assert_allclose(spikes.centres_m, [[0.025, 0, 0.9], [0.105, 0, 1.2]], atol=0.005)
    np.testing.assert_allclose(spikes.extents_m[0], [0.05, 0.2, 0], atol=0.006)
    assert len(find_spikes(0 * mask, frame)) == 0
