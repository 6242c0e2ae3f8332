"""The Kinect V2, through pylibfreenect2."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame, from_millimetres, resize_color
from rgbd_perception.messages.registration import register
from rgbd_perception.settings import KinectSettings
from rgbd_perception.sources.calibration import read_kinect2_bridge
from rgbd_perception.sources.kinect.factory import factory_calibration
from rgbd_perception.sources.kinect.streams import Pairing, Stream

PIPELINES = ("CudaPacketPipeline", "OpenCLPacketPipeline", "OpenGLPacketPipeline", "CpuPacketPipeline")
FOCAL_LENGTH_RANGE_PX = (900, 1250)
"""The colour camera's is about 1081."""
IMPORT_FIXES = {
    "pkg_resources": "Delete the two lines with pkg_resources from its __init__.py",
    "libfreenect2.so": "Run `sudo ldconfig`, or add the folder of libfreenect2.so to LD_LIBRARY_PATH",
    "numpy": "Build it again with this environment's NumPy",
}
"""By a word in the error."""


class CameraError(PerceptionError):
    """A fault of the camera or its set-up, for which no depth pipeline is to blame."""


def import_driver() -> Any:
    try:
        return importlib.import_module("pylibfreenect2")
    except (ImportError, ValueError) as error:  # Cython raises ValueError under another NumPy than it was built for.
        fix = next((fix for word, fix in IMPORT_FIXES.items() if word in str(error)), "Install it")
        raise PerceptionError(
            f"the Kinect V2 driver, pylibfreenect2, cannot be loaded ({error}). "
            f"{fix}, as docs/kinect.md says, or try source:=sim"
        ) from None


def built_pipelines() -> list[str]:
    """The depth pipelines that the driver was built with, fastest first."""
    return [name for name in PIPELINES if hasattr(import_driver(), name)]


def _find_serial(context: Any, wanted: str) -> str:
    serials = [context.getDeviceSerialNumber(index).decode() for index in range(context.enumerateDevices())]
    if not serials:
        raise CameraError("no Kinect V2 is connected: check its power, its USB 3 port and the udev rule")
    if wanted and wanted not in serials:
        raise CameraError(f"no Kinect V2 has the serial {wanted}; connected: {', '.join(serials)}")
    return wanted or serials[0]


class Capture(NamedTuple):
    frame: RgbdFrame
    serial: str
    dim: bool
    """The light is so dim that colour comes at 15 Hz."""


class Kinect:
    """An open, running device. Gives unmirrored colour with depth aligned to it.

    The library ends its process on some faults, so `announce` is told of each risky step before it is taken.
    """

    def __init__(
        self, settings: KinectSettings, pipeline: str, announce: Callable[[str], object] = lambda step: None
    ) -> None:
        measured = read_kinect2_bridge(Path(settings.calibration).expanduser()) if settings.calibration else None
        driver = import_driver()
        driver.setGlobalLogger(driver.createConsoleLogger(driver.LoggerLevel.Error))
        # The device holds no reference to the context or the listeners, so this object does.
        self._context = driver.Freenect2()
        self.serial = _find_serial(self._context, settings.serial)

        announce(f"starting {pipeline}: has it a GPU, and for OpenGL a display?")
        decoder = getattr(driver, pipeline)()
        # Jetson's JPEG decoder gives RGBX and all others BGRX. The binding hides a frame's format.
        self._to_rgb = cv2.COLOR_RGBA2RGB if _decodes_on_tegra() else cv2.COLOR_BGRA2RGB
        self._size = settings.size
        color = Stream(driver.SyncMultiFrameListener(driver.FrameType.Color), "color", self._unmirrored_rgb)
        depth = Stream(driver.SyncMultiFrameListener(driver.FrameType.Depth), "depth", lambda mm: cv2.flip(mm, 1))
        self._pairing = Pairing(color, depth)

        # A failed open raises nothing: the binding wraps a null pointer, and the next call crashes.
        announce("opening the camera: is another program using it?")
        self._device = self._context.openDevice(self.serial.encode(), pipeline=decoder)
        self._device.setColorFrameListener(color.listener)
        self._device.setIrAndDepthFrameListener(depth.listener)
        self._device.start()

        # The binding hides a failed start too. The lens is read during the start, and until then holds any value.
        lens = self._device.getColorCameraParams()
        if not FOCAL_LENGTH_RANGE_PX[0] < lens.fx < FOCAL_LENGTH_RANGE_PX[1]:
            self.close()
            raise CameraError(f"Kinect V2 {self.serial} did not start: plug it in again")
        self._calibration = measured or factory_calibration(self._device.getIrCameraParams(), lens)
        self._camera = self._calibration.color.resized(*self._size)
        announce(f"capturing with {pipeline}: is the camera unplugged?")

    def _unmirrored_rgb(self, pixels: np.ndarray) -> np.ndarray:
        return cv2.flip(cv2.cvtColor(resize_color(pixels, self._size), self._to_rgb), 1)

    def read(self) -> Capture:
        color, depth, dim = self._pairing.read()
        calibration = self._calibration
        raw_m = from_millimetres(depth.pixels)
        if calibration.depth_shift_m:
            raw_m[raw_m > 0] += calibration.depth_shift_m
        depth_m = register(raw_m, calibration.depth, self._camera, calibration.pose)
        return Capture(RgbdFrame(color.pixels, depth_m, self._camera, color.stamp_ns), self.serial, dim)

    def close(self) -> None:
        self._device.stop()
        self._device.close()


def _decodes_on_tegra() -> bool:
    """Whether libfreenect2 has loaded Jetson's JPEG library into this process."""
    return any("tegra" in line and "jpeg" in line for line in Path("/proc/self/maps").read_text().splitlines())
