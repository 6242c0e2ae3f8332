"""The Kinect V2, through pylibfreenect2."""

from __future__ import annotations

import importlib
import time
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import Camera, RgbdFrame, from_millimetres, resize_color, resize_nearest
from rgbd_perception.messages.registration import register
from rgbd_perception.settings import KinectSettings
from rgbd_perception.sources.calibration import KINECT_COLOR_SIZE as COLOR_SIZE
from rgbd_perception.sources.calibration import KINECT_DEPTH_SIZE as DEPTH_SIZE
from rgbd_perception.sources.calibration import read_kinect2_bridge

PIPELINES = ("CudaPacketPipeline", "OpenCLPacketPipeline", "OpenGLPacketPipeline", "CpuPacketPipeline")
TICK_NS = 125_000
MAX_SKEW_TICKS = 200
"""25 ms. The listener hands over the newest colour and depth without comparing their times."""
DIM_PERIOD_TICKS = 400
"""Colour comes every 267 ticks, and every 533 in dim light."""
SILENT_S = 1.5
FIRST_FRAME_S = 5.0
CLOCK_DRIFT = 1e-4


class NotConnectedError(PerceptionError):
    """The device is not there, so nothing was tried on it."""


def import_driver() -> Any:
    try:
        return importlib.import_module("pylibfreenect2")
    except ImportError as error:
        raise PerceptionError(
            f"the Kinect V2 driver, pylibfreenect2, cannot be loaded ({error}). "
            "Install it as docs/cameras.md says, or try source:=sim"
        ) from None


def built_pipelines() -> list[str]:
    """The depth pipelines that the driver was built with, fastest first."""
    return [name for name in PIPELINES if hasattr(import_driver(), name)]


def connected_serials(context: Any) -> list[str]:
    serials = [context.getDeviceSerialNumber(index).decode() for index in range(context.enumerateDevices())]
    if not serials:
        raise NotConnectedError("no Kinect V2 is connected: check its power, its USB 3 port and the udev rule")
    return serials


class DeviceClock:
    """Turns the device's 32-bit tick count into host time, by the quickest delivery seen so far."""

    def __init__(self) -> None:
        self._last: tuple[int, int] | None = None

    def stamp_ns(self, ticks: int, arrival_ns: int) -> int:
        stamp = arrival_ns
        if self._last:
            elapsed_ns = (ticks - self._last[0]) % 2**32 * TICK_NS
            expected = self._last[1] + round(elapsed_ns * (1 + CLOCK_DRIFT))
            if arrival_ns - expected < SILENT_S * 1e9:  # Or else the host's clock was set forward.
                stamp = min(expected, arrival_ns)
        self._last = ticks, stamp
        return stamp


class Capture(NamedTuple):
    frame: RgbdFrame | None
    """None if colour and depth were not taken together."""
    serial: str
    dim: bool


class Kinect:
    """An open, running device. Gives unmirrored colour with depth aligned to it."""

    def __init__(self, settings: KinectSettings, pipeline: str) -> None:
        serial, size = settings.serial, settings.size
        self._calibration = (
            read_kinect2_bridge(Path(settings.calibration).expanduser()) if settings.calibration else None
        )
        self._last_color: tuple[int, int] | None = None
        driver = import_driver()
        driver.setGlobalLogger(driver.createConsoleLogger(driver.LoggerLevel.Error))
        self._size, self._clock = size, DeviceClock()
        # The device holds no reference to the context or the listener, so this object does.
        self._context = driver.Freenect2()
        # A failed open raises nothing and crashes the next call, so only a listed device is ever opened.
        found = connected_serials(self._context)
        if serial and serial not in found:
            raise NotConnectedError(f"no Kinect V2 has the serial {serial}; connected: {', '.join(found)}")
        self.serial = serial or found[0]
        self._device = self._context.openDevice(self.serial.encode(), pipeline=getattr(driver, pipeline)())
        self._listener = driver.SyncMultiFrameListener(driver.FrameType.Color | driver.FrameType.Depth)
        self._device.setColorFrameListener(self._listener)
        self._device.setIrAndDepthFrameListener(self._listener)
        self._device.start()

        lens = self._device.getColorCameraParams()  # Read from the device during start.
        if not lens.fx > 0:  # The binding hides that the start failed.
            self.close()
            raise PerceptionError(f"Kinect V2 {self.serial} did not start: is another program using it?")
        self._registration = driver.Registration(self._device.getIrCameraParams(), lens)
        self._camera = Camera(*COLOR_SIZE, lens.fx, lens.fy, COLOR_SIZE[0] - 1 - lens.cx, lens.cy).resized(*size)
        if self._calibration:
            self._camera = self._calibration.color.resized(*size)
        self._scratch = driver.Frame(*DEPTH_SIZE, 4), driver.Frame(*DEPTH_SIZE, 4)
        self._aligned = driver.Frame(COLOR_SIZE[0], COLOR_SIZE[1] + 2, 4)
        # Jetson's JPEG decoder gives RGBX and all others BGRX. The binding hides a frame's format.
        self._to_rgb = cv2.COLOR_RGBA2RGB if _decodes_on_tegra() else cv2.COLOR_BGRA2RGB

    def read(self) -> Capture:
        # A default build of libfreenect2 ignores the timeout of its wait, and would hang for ever after an unplug.
        deadline = time.monotonic() + (SILENT_S if self._last_color else FIRST_FRAME_S)
        while not self._listener.hasNewFrame():
            if time.monotonic() > deadline:
                raise PerceptionError(f"Kinect V2 {self.serial} stopped sending frames: is it unplugged?")
            time.sleep(0.002)
        frames = self._listener.waitForNewFrame()
        try:
            color, depth = frames["color"], frames["depth"]
            stamp_ns = self._clock.stamp_ns(color.timestamp, time.time_ns())
            ticks, number = self._last_color or (color.timestamp, color.sequence)
            dim = (color.timestamp - ticks) % 2**32 > DIM_PERIOD_TICKS * ((color.sequence - number) % 2**32)
            self._last_color = color.timestamp, color.sequence
            if (color.timestamp - depth.timestamp + MAX_SKEW_TICKS) % 2**32 > 2 * MAX_SKEW_TICKS:
                return Capture(None, self.serial, dim)
            rgb = cv2.flip(cv2.cvtColor(resize_color(color.asarray(), self._size), self._to_rgb), 1)
            return Capture(RgbdFrame(rgb, self._aligned_m(color, depth), self._camera, stamp_ns), self.serial, dim)
        finally:
            self._listener.release(frames)

    def _aligned_m(self, color: Any, depth: Any) -> np.ndarray:
        if calibration := self._calibration:
            raw_m = from_millimetres(cv2.flip(depth.asarray(), 1))
            raw_m[raw_m > 0] += calibration.depth_shift_m
            return register(raw_m, calibration.depth, self._camera, calibration.pose)
        self._registration.apply(color, depth, *self._scratch, bigdepth=self._aligned)
        return from_millimetres(cv2.flip(resize_nearest(self._aligned.asarray(np.float32)[1:-1], self._size), 1))

    def close(self) -> None:
        self._device.stop()
        self._device.close()


def _decodes_on_tegra() -> bool:
    """Whether libfreenect2 has loaded Jetson's JPEG library into this process."""
    return any("tegra" in line and "jpeg" in line for line in Path("/proc/self/maps").read_text().splitlines())
