"""Stands in for the Kinect V2 binding, with its documented traps. The device is there while $FAKE_KINECT exists.

The scene is a red block 0.8 m away, low and to the camera's right, before a grey wall at 2 m.
Like the real streams, the images are mirrored. Words in that file bring on faults: dim, busy, tegra, segfault, hang,
and the name of a pipeline that crashes.
"""

import ctypes
import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np

FrameType = SimpleNamespace(Color=1, Ir=2, Depth=4)
LoggerLevel = SimpleNamespace(Error=1)
SERIAL = b"003455743647"
BLOCK = np.s_[700:800, 400:500]
depth_lag_ticks = 20
open_devices = 0


def plugged_in():
    return os.path.exists(os.environ["FAKE_KINECT"])


def has(fault):
    with suppress(FileNotFoundError):
        return fault in Path(os.environ["FAKE_KINECT"]).read_text()
    return False


def createConsoleLogger(level):
    return level


def setGlobalLogger(logger):
    pass


class CpuPacketPipeline:
    used = False


class OpenGLPacketPipeline(CpuPacketPipeline):
    pass


class Frame:
    def __init__(self, width, height, bytes_per_pixel, pixels=None, timestamp=0, sequence=0):
        self.from_listener, self.timestamp, self.sequence = pixels is not None, timestamp, sequence
        self.pixels = np.zeros((height, width), np.float32) if pixels is None else pixels

    def asarray(self, dtype=None):
        assert self.from_listener or dtype is not None
        return self.pixels


class SyncMultiFrameListener:
    def __init__(self, frame_types):
        self.held, self.last = False, 0

    def hasNewFrame(self):
        if has("segfault"):
            os.kill(os.getpid(), signal.SIGSEGV)
        if has("hang"):
            ctypes.PyDLL(None).sleep(1000)  # With the GIL held.
        return plugged_in() and not self.held and int(time.monotonic() * 30) > self.last + has("dim")

    def waitForNewFrame(self, frame_map=None, milliseconds=-1):
        assert self.hasNewFrame(), "the real wait would hang for ever"
        self.held, self.last = True, int(time.monotonic() * 30)
        ticks = self.last * 8000 // 30 % 2**32
        bgrx = np.full((1080, 1920, 4), 100, np.uint8)
        bgrx[BLOCK] = (255, 0, 0, 9) if has("tegra") else (0, 0, 255, 9)
        raw = np.full((424, 512), 2000, np.float32)
        raw[250:290, 60:100], raw[:5] = 800, np.nan
        depth = Frame(512, 424, 4, raw, (ticks - depth_lag_ticks) % 2**32)
        return {"color": Frame(1920, 1080, 4, bgrx, ticks, self.last // (1 + has("dim"))), "depth": depth}

    def release(self, frames):
        frames["color"].pixels[:] = 0  # The library reuses the memory.
        self.held = False


class Registration:
    def __init__(self, ir_params, color_params):
        pass

    def apply(self, rgb, depth, undistorted, registered, enable_filter=True, bigdepth=None):
        assert rgb.from_listener and depth.from_listener and bigdepth.pixels.shape == (1082, 1920)
        bigdepth.pixels[:] = np.inf
        bigdepth.pixels[1:-1, 240:1680] = 2000
        bigdepth.pixels[1:-1][BLOCK] = 800


class Device:
    started = False

    def setColorFrameListener(self, listener):
        pass

    setIrAndDepthFrameListener = setColorFrameListener

    def start(self):
        self.started = not has("busy")

    def getColorCameraParams(self):
        return SimpleNamespace(fx=1080.0 * self.started, fy=1080.0 * self.started, cx=949.5, cy=539.5)

    getIrCameraParams = getColorCameraParams

    def stop(self):
        self.started = False

    def close(self):
        globals()["open_devices"] -= 1


class Freenect2:
    def enumerateDevices(self):
        return int(plugged_in())

    def getDeviceSerialNumber(self, index):
        return SERIAL

    def openDevice(self, name, pipeline=None):
        assert name == SERIAL and plugged_in() and not pipeline.used, "the real binding would crash"
        if has(type(pipeline).__name__):
            os.kill(os.getpid(), signal.SIGSEGV)
        pipeline.used = True
        globals()["open_devices"] += 1
        return Device()
