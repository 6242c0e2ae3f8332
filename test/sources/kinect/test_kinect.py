import sys
from contextlib import closing, suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from fake_driver import pylibfreenect2 as driver

from rgbd_perception.errors import PerceptionError
from rgbd_perception.settings import KinectSettings
from rgbd_perception.sources.kinect import device as kinect
from rgbd_perception.sources.kinect.device import PIPELINES, Kinect
from rgbd_perception.sources.kinect.factory import POWERS, factory_calibration
from rgbd_perception.sources.kinect.process import KinectProcess, PipelineSearch, _capture
from rgbd_perception.sources.kinect.usb import check_usb


def open_kinect(**settings):
    return Kinect(KinectSettings(**settings), "CudaPacketPipeline")


def first_capture(process):
    """Through however many faults."""
    for _ in range(1200):
        with suppress(PerceptionError):
            if capture := process.read(0.1):
                return capture
    raise AssertionError("nothing came")


def first_fault(process):
    with pytest.raises(PerceptionError) as caught:
        for _ in range(1200):
            process.read(0.1)
    return str(caught.value)


def ray_to(pixels, frame):
    return frame.camera.rays(np.argwhere(pixels).mean(axis=0)[::-1])


@pytest.mark.parametrize("size", [(960, 540), (1920, 1080)])
def test_frames_are_unmirrored_aligned_of_one_moment_and_their_own(plug, clock, size):
    plug.write_text("depth_ms=120")
    with closing(open_kinect(resolution="{}x{}".format(*size))) as device:
        frames = [device.read().frame for _ in range(3)]
    for moment, frame in enumerate(frames):
        red, near = frame.color[..., 1] < 50, (frame.depth_m > 0) & (frame.depth_m < 1)
        assert (red & near).sum() > 0.98 * red.sum()
        for pixels in (red, near):
            np.testing.assert_allclose(ray_to(pixels, frame) * 0.8, driver.BALL_M, atol=0.001)
        wall = size[1] // 2, size[0] // 2
        assert (frame.color[wall][0], round(1000 * frame.depth_m[wall])) == (100 + moment, 2000 + moment)
        assert not frame.depth_m[:, : size[0] // 16].any()
    assert frames[0].stamp_ns < frames[1].stamp_ns <= clock.time_ns()


@pytest.mark.parametrize(
    ("depth_uv", "color_uv"),
    [
        ((253.0, 205.0), (880.62, 540.95)),
        ((468.69, 52.12), (1531.62, 89.25)),
        ((44.01, 61.99), (253.78, 111.64)),
        ((411.68, 370.55), (1345.24, 1026.78)),
        ((81.08, 340.27), (365.04, 932.98)),
    ],
)
def test_the_factory_calibration_means_what_libfreenect2_says(depth_uv, color_uv):
    """The pixels are unmirrored, and from libfreenect2's Registration::apply at 0.7 m with these made-up parameters."""
    ir = SimpleNamespace(fx=366, fy=364, cx=258, cy=205, k1=0.09, k2=-0.27, k3=0.1, p1=0.001, p2=-0.002)
    terms = {f"m{xy}_x{i}y{j}": step * (1 + i + 4 * j) for xy, step in (("x", 1e-4), ("y", -1e-4)) for i, j in POWERS}
    terms |= {"mx_x0y0": 0.15, "mx_x1y0": 0.65, "my_x0y1": 0.65}
    color = SimpleNamespace(fx=1081, fy=1081, cx=955, cy=541, shift_m=52, shift_d=863, **terms)
    calibration = factory_calibration(ir, color)
    point = calibration.pose[:3] @ [*calibration.depth.rays(np.array([depth_uv]))[0] * 0.7, 1]
    np.testing.assert_allclose(calibration.color.matrix[:2] @ point / point[2], color_uv, atol=0.05)


def test_a_missing_camera_is_named(plug, clock):
    with pytest.raises(PerceptionError, match="serial 42; connected: 003455743647"):
        open_kinect(serial="42")
    with closing(open_kinect(serial="003455743647")) as device:
        plug.unlink()
        with pytest.raises(PerceptionError, match="stopped sending"):
            device.read()
    with pytest.raises(PerceptionError, match="no Kinect V2 is connected"):
        open_kinect()


@pytest.mark.parametrize(
    ("source", "fix"),
    [
        ("raise ModuleNotFoundError(\"No module named 'pkg_resources'\")", "Delete the two lines"),
        ("raise ImportError('libfreenect2.so.0.2: cannot open shared object file')", "ldconfig"),
        ("raise ValueError('numpy.dtype size changed')", "Build it again"),
        ("raise ModuleNotFoundError(\"No module named 'pylibfreenect2'\")", "Install it"),
    ],
)
def test_a_driver_that_cannot_be_imported_gets_its_own_fix(source, fix, tmp_path, monkeypatch):
    (tmp_path / "pylibfreenect2.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "pylibfreenect2", raising=False)
    with pytest.raises(PerceptionError, match=fix):
        kinect.import_driver()


def test_red_stays_red_with_jetsons_decoder(plug, clock, monkeypatch):
    plug.write_text("tegra")
    monkeypatch.setattr(kinect, "_decodes_on_tegra", lambda: True)
    with closing(open_kinect()) as device:
        np.testing.assert_allclose(device.read().frame.color[337, 620], [220, 40, 25], atol=2)


def test_a_start_that_fails_silently_is_noticed(plug):
    plug.write_text("no_start")
    with pytest.raises(PerceptionError, match="did not start"):
        open_kinect()


def test_a_kinect2_bridge_calibration_replaces_the_factorys(plug, clock, tmp_path):
    def write(name, **values):
        file = cv2.FileStorage(str(tmp_path / f"calib_{name}.yaml"), cv2.FILE_STORAGE_WRITE)
        for key, value in values.items():
            file.write(key, value if np.isscalar(value) else np.array(value, float))
        file.release()

    for name, (f, cx, cy) in {"color": (1000, 959.5, 539.5), "ir": (365, 253.5, 207.5)}.items():
        write(name, cameraMatrix=[[f, 0, cx], [0, f, cy], [0, 0, 1]], distortionCoefficients=[[0] * 5])
    with pytest.raises(PerceptionError, match=r"calib_pose\.yaml does not exist"):
        open_kinect(calibration=str(tmp_path))
    write("pose", rotation=np.eye(3), translation=[[-0.032], [0], [0]])
    write("depth", depthShift=20.0)
    with closing(open_kinect(calibration=str(tmp_path))) as device:
        frame = device.read().frame
    near = (frame.depth_m > 0) & (frame.depth_m < 1)
    assert frame.depth_m[near].min() == pytest.approx(0.8 - driver.BALL_RADIUS_M + 0.02, abs=0.001)
    # The stand-in's baseline is 52 mm, so this calibration moves its ball 20 mm to the right.
    np.testing.assert_allclose(ray_to(near, frame) * 0.8, [0.22, 0.1, 0.8], atol=0.001)


def test_the_one_frame_of_a_failed_gpu_is_not_handed_on(plug, clock):
    plug.write_text("gpu_error")
    steps, captures = [], []
    _capture(SimpleNamespace(send=steps.append, send_bytes=captures.append), KinectSettings(), "CudaPacketPipeline")
    assert not captures and "colour but no depth" in str(steps[-1])


def test_capture_survives_its_library_and_names_each_fault(plug):
    with closing(KinectProcess(KinectSettings())) as process:
        for fault, message in {"segfault": "crashed while capturing", "hang": "hung while capturing"}.items():
            plug.write_text("")
            assert first_capture(process).frame.depth_coverage > 0.5
            assert process.pipeline == "CudaPacketPipeline"
            plug.write_text(fault)
            assert message in first_fault(process)
        plug.write_text("busy OpenGLPacketPipeline")
        assert "opening the camera: is another program using it" in first_fault(process)
        assert "starting OpenGLPacketPipeline" in first_fault(process)
        plug.write_text("")  # The CPU pipeline is next, and works.
        assert first_capture(process).serial == "003455743647"
        assert process.pipeline == "CudaPacketPipeline"


@pytest.mark.parametrize("broken", range(len(PIPELINES)))
@pytest.mark.parametrize("busy_for", range(10))
def test_the_fastest_working_pipeline_is_found_whenever_the_camera_comes_free(broken, busy_for):
    search, working = PipelineSearch(list(PIPELINES)), PIPELINES[broken:]
    for _ in range(2):
        for attempt in range(busy_for + 3 * len(PIPELINES)):
            if attempt >= busy_for and search.current in working:
                search.worked()
            else:
                search.failed()
        assert search.settled and search.current == working[0]
        search.failed()  # The stream is lost, and the search begins again.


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
