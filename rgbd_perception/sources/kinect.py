"""The Kinect V2, through pylibfreenect2."""

from __future__ import annotations

import importlib
import time
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import Camera, RgbdFrame, from_millimetres, resize_color, resize_nearest

PIPELINES = ("CudaPacketPipeline", "OpenCLPacketPipeline", "OpenGLPacketPipeline", "CpuPacketPipeline")
COLOR_SIZE, DEPTH_SIZE = (1920, 1080), (512, 424)
TICK_NS = 125_000
MAX_SKEW_TICKS = 200
"""25 ms. The listener hands over the newest colour and depth without comparing their times."""
SILENT_S = 2.0
CLOCK_DRIFT = 1e-4


def import_driver() -> Any:
    try:
        return importlib.import_module("pylibfreenect2")
    except ImportError as error:
        raise PerceptionError(
            f"the Kinect V2 driver, pylibfreenect2, cannot be loaded ({error}). "
            "Install it as docs/cameras.md says, or try source:=sim"
        ) from None


def connected_serials(context: Any) -> list[str]:
    serials = [context.getDeviceSerialNumber(index).decode() for index in range(context.enumerateDevices())]
    if not serials:
        raise PerceptionError("no Kinect V2 is connected: check its power, its USB 3 port and the udev rule")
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


class Kinect:
    """An open, running device. Gives unmirrored colour with depth aligned to it."""

    def __init__(self, serial: str, size: tuple[int, int]) -> None:
        driver = import_driver()
        driver.setGlobalLogger(driver.createConsoleLogger(driver.LoggerLevel.Error))
        self._size, self._clock = size, DeviceClock()
        # The device holds no reference to the context or the listener, so this object does.
        self._context = driver.Freenect2()
        # A failed open raises nothing and crashes the next call, so only a listed device is ever opened.
        found = connected_serials(self._context)
        if serial and serial not in found:
            raise PerceptionError(f"no Kinect V2 has the serial {serial}; connected: {', '.join(found)}")
        self.serial = serial or found[0]
        self.pipeline = next(name for name in PIPELINES if hasattr(driver, name))
        self._device = self._context.openDevice(self.serial.encode(), pipeline=getattr(driver, self.pipeline)())
        self._listener = driver.SyncMultiFrameListener(driver.FrameType.Color | driver.FrameType.Depth)
        self._device.setColorFrameListener(self._listener)
        self._device.setIrAndDepthFrameListener(self._listener)
        self._device.start()

        lens = self._device.getColorCameraParams()  # Read from the device during start.
        self._registration = driver.Registration(self._device.getIrCameraParams(), lens)
        self._camera = Camera(*COLOR_SIZE, lens.fx, lens.fy, COLOR_SIZE[0] - 1 - lens.cx, lens.cy).resized(*size)
        self._scratch = driver.Frame(*DEPTH_SIZE, 4), driver.Frame(*DEPTH_SIZE, 4)
        self._aligned = driver.Frame(COLOR_SIZE[0], COLOR_SIZE[1] + 2, 4)
        # Jetson's JPEG decoder gives RGBX and all others BGRX. The binding hides a frame's format.
        self._to_rgb = cv2.COLOR_RGBA2RGB if _decodes_on_tegra() else cv2.COLOR_BGRA2RGB

    def read(self) -> RgbdFrame | None:
        """The next frame, or None if its colour and depth were not taken together."""
        # A default build of libfreenect2 ignores the timeout of its wait, and would hang for ever after an unplug.
        deadline = time.monotonic() + SILENT_S
        while not self._listener.hasNewFrame():
            if time.monotonic() > deadline:
                raise PerceptionError(f"Kinect V2 {self.serial} stopped sending frames: is it unplugged?")
            time.sleep(0.002)
        frames = self._listener.waitForNewFrame()
        try:
            color, depth = frames["color"], frames["depth"]
            stamp_ns = self._clock.stamp_ns(color.timestamp, time.time_ns())
            if (color.timestamp - depth.timestamp + MAX_SKEW_TICKS) % 2**32 > 2 * MAX_SKEW_TICKS:
                return None
            self._registration.apply(color, depth, *self._scratch, bigdepth=self._aligned)
            rgb = cv2.cvtColor(resize_color(color.asarray(), self._size), self._to_rgb)
        finally:
            self._listener.release(frames)
        depth_mm = resize_nearest(self._aligned.asarray(np.float32)[1:-1], self._size)
        return RgbdFrame(cv2.flip(rgb, 1), from_millimetres(cv2.flip(depth_mm, 1)), self._camera, stamp_ns)

    def close(self) -> None:
        self._device.stop()
        self._device.close()


def _decodes_on_tegra() -> bool:
    """Whether libfreenect2 has loaded Jetson's JPEG library into this process."""
    return any("tegra" in line and "jpeg" in line for line in Path("/proc/self/maps").read_text().splitlines())
