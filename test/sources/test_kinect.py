import sys
import time
from contextlib import closing

import numpy as np
import pytest
from fake_driver import pylibfreenect2 as driver

from rgbd_perception.errors import PerceptionError
from rgbd_perception.sources import kinect
from rgbd_perception.sources.kinect import DeviceClock, Kinect


@pytest.fixture
def plug(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pylibfreenect2", driver)
    monkeypatch.setenv("FAKE_KINECT", str(tmp_path / "plug"))
    (tmp_path / "plug").touch()
    yield tmp_path / "plug"
    assert driver.open_devices == 0


@pytest.mark.parametrize("size", [(960, 540), (1920, 1080)])
def test_frames_are_unmirrored_aligned_and_their_own(plug, size):
    with closing(Kinect("", size)) as device:
        frame, later = device.read(), device.read()
    red = (frame.color == (255, 0, 0)).all(axis=2)
    assert np.array_equal(red, np.isclose(frame.depth_m, 0.8))
    assert not frame.depth_m[:, : size[0] // 8].any()
    centre = frame.camera.rays(np.argwhere(red).mean(axis=0)[::-1]) * 0.8
    np.testing.assert_allclose(centre, [500 / 1080 * 0.8, 210 / 1080 * 0.8, 0.8], atol=1e-4)
    assert frame.stamp_ns < later.stamp_ns <= time.time_ns()


def test_colour_and_depth_of_different_moments_are_dropped(plug, monkeypatch):
    monkeypatch.setattr(driver, "depth_lag_ticks", 266)
    with closing(Kinect("", (960, 540))) as device:
        assert [device.read(), device.read()] == [None, None]


def test_a_missing_camera_is_named(plug, monkeypatch):
    monkeypatch.setattr(kinect, "SILENT_S", 0.1)
    with pytest.raises(PerceptionError, match="serial 42; connected: 003455743647"):
        Kinect("42", (960, 540))
    with closing(Kinect("003455743647", (960, 540))) as device:
        plug.unlink()
        with pytest.raises(PerceptionError, match="stopped sending"):
            device.read()
    with pytest.raises(PerceptionError, match="no Kinect V2 is connected"):
        Kinect("", (960, 540))


def test_stamps_follow_the_device_clock_through_late_delivery_and_its_wrap():
    clock, delays_ms = DeviceClock(), [9, 2, 30, 5, 2, 14]
    stamps = [
        clock.stamp_ns((2**32 - 500 + 240 * n) % 2**32, (30 * n + late) * 10**6) for n, late in enumerate(delays_ms)
    ]
    np.testing.assert_allclose(np.array(stamps) / 1e6, [9, 32, 62, 92, 122, 152], atol=0.02)
