import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from fake_driver import pylibfreenect2 as driver

from rgbd_perception.errors import PerceptionError
from rgbd_perception.settings import KinectSettings
from rgbd_perception.sources.kinect import device as kinect
from rgbd_perception.sources.kinect.device import DeviceClock, Kinect
from rgbd_perception.sources.kinect.process import KinectProcess
from rgbd_perception.sources.kinect.usb import check_usb


def open_kinect(**settings):
    return Kinect(KinectSettings(**settings), "CpuPacketPipeline")


def first_capture(process):
    """Through however many faults."""
    for _ in range(400):
        with suppress(PerceptionError):
            if capture := process.read(0.1):
                return capture
    raise AssertionError("nothing came")


@pytest.fixture
def plug(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pylibfreenect2", driver)
    monkeypatch.setenv("FAKE_KINECT", str(tmp_path / "plug"))
    monkeypatch.setenv("PYTHONPATH", str(Path(driver.__file__).parent), prepend=":")
    (tmp_path / "plug").touch()
    yield tmp_path / "plug"
    assert driver.open_devices == 0


@pytest.mark.parametrize("size", [(960, 540), (1920, 1080)])
def test_frames_are_unmirrored_aligned_and_their_own(plug, size):
    with closing(open_kinect(resolution="{}x{}".format(*size))) as device:
        frame, later = device.read().frame, device.read().frame
    red = (frame.color == (255, 0, 0)).all(axis=2)
    assert np.array_equal(red, np.isclose(frame.depth_m, 0.8))
    assert not frame.depth_m[:, : size[0] // 8].any()
    centre = frame.camera.rays(np.argwhere(red).mean(axis=0)[::-1]) * 0.8
    np.testing.assert_allclose(centre, [500 / 1080 * 0.8, 210 / 1080 * 0.8, 0.8], atol=1e-4)
    assert frame.stamp_ns < later.stamp_ns <= time.time_ns()


def test_colour_and_depth_of_different_moments_are_dropped(plug, monkeypatch):
    monkeypatch.setattr(driver, "depth_lag_ticks", 266)
    with closing(open_kinect()) as device:
        assert [device.read().frame, device.read().frame] == [None, None]


def test_a_missing_camera_is_named(plug, monkeypatch):
    monkeypatch.setattr(kinect, "SILENT_S", 0.1)
    with pytest.raises(PerceptionError, match="serial 42; connected: 003455743647"):
        open_kinect(serial="42")
    with closing(open_kinect(serial="003455743647")) as device:
        plug.unlink()
        with pytest.raises(PerceptionError, match="stopped sending"):
            device.read()
    with pytest.raises(PerceptionError, match="no Kinect V2 is connected"):
        open_kinect()


def test_stamps_follow_the_device_clock_through_late_delivery_and_its_wrap():
    clock, delays_ms = DeviceClock(), [9, 2, 30, 5, 2, 14]
    stamps = [
        clock.stamp_ns((2**32 - 500 + 240 * n) % 2**32, (30 * n + late) * 10**6) for n, late in enumerate(delays_ms)
    ]
    np.testing.assert_allclose(np.array(stamps) / 1e6, [9, 32, 62, 92, 122, 152], atol=0.02)


def test_red_stays_red_with_jetsons_decoder(plug, monkeypatch):
    plug.write_text("tegra")
    monkeypatch.setattr(kinect, "_decodes_on_tegra", lambda: True)
    with closing(open_kinect()) as device:
        assert device.read().frame.color[375, 735].tolist() == [255, 0, 0]


@pytest.mark.parametrize("light", ["", "dim"])
def test_dim_light_is_told_from_a_slow_reader(plug, light):
    plug.write_text(light)
    with closing(open_kinect()) as device:
        device.read()
        time.sleep(0.3)
        assert device.read().dim == bool(light)


def test_a_start_that_fails_silently_is_noticed(plug):
    plug.write_text("busy")
    with pytest.raises(PerceptionError, match="did not start"):
        open_kinect()


def test_a_kinect2_bridge_calibration_replaces_the_factorys(plug, tmp_path):
    def write(name, **values):
        file = cv2.FileStorage(str(tmp_path / f"calib_{name}.yaml"), cv2.FILE_STORAGE_WRITE)
        for key, value in values.items():
            file.write(key, value if np.isscalar(value) else np.array(value, float))
        file.release()

    for name, (f, cx, cy) in {"color": (1000, 959.5, 539.5), "ir": (365, 255.5, 211.5)}.items():
        write(name, cameraMatrix=[[f, 0, cx], [0, f, cy], [0, 0, 1]], distortionCoefficients=[[0] * 5])
    with pytest.raises(PerceptionError, match=r"calib_pose\.yaml does not exist"):
        open_kinect(calibration=str(tmp_path))
    write("pose", rotation=np.eye(3), translation=[[-0.052], [0], [0]])
    write("depth", depthShift=20.0)
    with closing(open_kinect(calibration=str(tmp_path))) as device:
        frame = device.read().frame
    centre = frame.camera.rays(np.argwhere(np.isclose(frame.depth_m, 0.82)).mean(axis=0)[::-1]) * 0.82
    np.testing.assert_allclose(centre, [176 / 365 * 0.82 - 0.052, 58 / 365 * 0.82, 0.82], atol=0.001)


@pytest.mark.parametrize(("fault", "word"), [("segfault", "crashed"), ("hang", "hung")])
def test_capture_survives_its_library(plug, fault, word):
    with closing(KinectProcess(KinectSettings())) as process:
        assert first_capture(process).frame.size == (960, 540)
        plug.write_text(fault)
        with pytest.raises(PerceptionError, match=word):
            for _ in range(100):
                process.read(0.1)
        plug.write_text("")
        assert first_capture(process).frame.depth_coverage > 0.5
        assert process.pipeline == "OpenGLPacketPipeline"


def test_a_pipeline_that_never_works_gives_way_to_the_next(plug):
    plug.write_text("OpenGLPacketPipeline")
    with closing(KinectProcess(KinectSettings())) as process:
        assert first_capture(process).serial == "003455743647"
        assert process.pipeline == "CpuPacketPipeline"


@pytest.mark.parametrize(
    ("product", "speed", "node", "message"),
    [
        ("0750", 5000, True, "no Kinect"),
        ("02c4", 480, True, "USB 2"),
        ("02d8", 5000, False, "udev"),
        ("02c4", 5000, True, None),
    ],
)
def test_usb_faults_come_with_their_fix(product, speed, node, message, tmp_path):
    device = tmp_path / "sys/bus/usb/devices/2-1"
    device.mkdir(parents=True)
    for name, value in {"idVendor": "045e", "idProduct": product, "speed": speed, "busnum": 2, "devnum": 7}.items():
        (device / name).write_text(f"{value}\n")
    if node:
        (tmp_path / "dev/bus/usb/002/007").mkdir(parents=True)
    if message:
        with pytest.raises(PerceptionError, match=message):
            check_usb(tmp_path)
    else:
        assert check_usb(tmp_path).endswith("002/007")
