from dataclasses import replace

import numpy as np
import pytest
from helpers import CAMERA, ball
from scipy.spatial.transform import Rotation

from rgbd_perception.frame import Camera
from rgbd_perception.messages.registration import register

KINECT_IR = Camera(512, 424, 365, 365, 257, 207, (0.09, -0.27, 0, 0, 0.097))


@pytest.mark.parametrize("seed", range(8))
def test_registered_depth_is_what_the_colour_camera_would_have_measured(seed):
    rng = np.random.default_rng(seed)
    camera = replace(CAMERA, distortion=(0.05 * (seed % 2), 0, 0, 0, 0)).resized(*((960, 540), (320, 180))[seed // 6])
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_rotvec(rng.normal(0, 0.02, 3)).as_matrix(), rng.normal(0, 0.03, 3)
    centre = np.array([*rng.uniform(-0.2, 0.2, 2), rng.uniform(0.6, 1)])
    measured_m = ball((centre - pose[:3, 3]) @ pose[:3, :3], 0.12, KINECT_IR, wall=1.6)[1]
    _, wanted_m, skin = ball(centre, 0.12, camera)
    found_m = register(measured_m, KINECT_IR, camera, pose)
    near = (found_m > 0) & (found_m < 1.3)
    assert near[skin].mean() > 0.97  # The wall behind does not show through.
    assert np.abs(np.argwhere(near).mean(axis=0) - np.argwhere(skin).mean(axis=0)).max() < 0.75  # Half a depth pixel.
    assert np.median(np.abs(found_m - wanted_m)[skin]) < 0.002
    assert not found_m[:, :3].any()  # The depth camera's view is narrower.


def test_no_depth_stays_no_depth():
    depth_m = np.full((424, 512), np.nan, np.float32)
    depth_m[:100], depth_m[100:200] = np.inf, 0
    assert not register(depth_m, KINECT_IR, CAMERA, np.eye(4)).any()
