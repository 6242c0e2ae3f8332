"""Stands in for the Kinect V2 binding, after the sources of pylibfreenect2 and libfreenect2, traps included.

The device is there while the file $FAKE_KINECT exists. Words in that file set its behaviour:

    color_ms=15:20, depth_ms=5:8    how long after its exposure a frame reaches its listener: a value or a range
    decode_ms=130                   how long depth is decoded; packets that come meanwhile are skipped. 130 on the CPU
    skew_ticks=20                   how far depth's timestamps lie before colour's
    phase_ms=0                      how far into a frame's period the streams start
    lose=0.1                        the share of frames that USB loses
    dim, tegra                      colour at 15 Hz; colour as RGBX
    busy, no_start                  the open fails; the start fails
    no_color, no_depth              a stream stays silent
    gpu_error                       depth is decoded once, wrongly, and never again
    segfault, hang                  in the library, while capturing
    OpenGLPacketPipeline            has no display, so it ends the process
    CudaPacketPipeline              has no GPU, so it is made without complaint and decodes nothing

The scene is a red ball before a grey wall, mirrored like the real streams. Each moment's number, modulo 50, is added
to the wall's grey level of 100 and to its depth of 2000 mm, so that a mispair shows in the pixels.
"""

import ctypes
import functools
import heapq
import os
import random
import signal
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

FrameType = SimpleNamespace(Color=1, Ir=2, Depth=4)
LoggerLevel = SimpleNamespace(Error=1)
SERIAL = b"003455743647"
PERIOD_S, TICKS_A_SECOND = 1 / 30, 8000
FIRST_TICK = 2**32 - 4000
"""The counter wraps half a second after the start."""
BALL_M, BALL_RADIUS_M = (0.2, 0.1, 0.8), 0.04
"""In the colour camera's optical frame."""
BASELINE_M = 0.052
IR = SimpleNamespace(fx=365.0, fy=365.0, cx=257.5, cy=207.5, k1=0.0, k2=0.0, k3=0.0, p1=0.0, p2=0.0)
COLOR = SimpleNamespace(fx=1080.0, fy=1080.0, cx=949.5, cy=539.5, shift_m=1000 * BASELINE_M, shift_d=863.0)
vars(COLOR).update({f"m{axis}_x{i}y{j}": 0.0 for axis in "xy" for i in range(4) for j in range(4 - i)})
COLOR.mx_x1y0 = COLOR.my_x0y1 = 0.002199 * COLOR.fx / (0.01 * IR.fx)  # Two parallel pinhole cameras.
COLOR.mx_x0y0 = 0.002199 * COLOR.fx * COLOR.shift_m / COLOR.shift_d
open_devices = 0


def read_words():
    """None while unplugged."""
    try:
        return dict(word.partition("=")[::2] for word in Path(os.environ["FAKE_KINECT"]).read_text().split())
    except FileNotFoundError:
        return None


def has(word):
    return word in (read_words() or {})


def crash():
    os.kill(os.getpid(), signal.SIGSEGV)


def createConsoleLogger(level):
    return level


def setGlobalLogger(logger):
    pass


class PacketPipeline:
    used, decodes, decode_ms = False, True, 0


class CudaPacketPipeline(PacketPipeline):
    def __init__(self):
        self.decodes = not has("CudaPacketPipeline")


class OpenGLPacketPipeline(PacketPipeline):
    def __init__(self):
        if has("OpenGLPacketPipeline"):
            os._exit(255)


class CpuPacketPipeline(PacketPipeline):
    decode_ms = 130


@functools.cache
def ball_as_seen_by(kind):
    """The ball's pixels in a mirrored image, and for each its depth and how squarely it faces the camera."""
    lens, shape, right_m = (COLOR, (1080, 1920), 0) if kind == "color" else (IR, (424, 512), BASELINE_M)
    centre = np.add(BALL_M, (right_m, 0, 0))
    rows, columns = np.ogrid[: shape[0], : shape[1]]
    x, y = (lens.cx - columns) / lens.fx, (rows - lens.cy) / lens.fy
    length_squared, along = x**2 + y**2 + 1, x * centre[0] + y * centre[1] + centre[2]
    discriminant = along**2 - length_squared * (centre @ centre - BALL_RADIUS_M**2)
    hit = np.nonzero(discriminant > 0)
    root = np.sqrt(discriminant[hit])
    return hit, (along[hit] - root) / length_squared[hit], root / np.sqrt(length_squared[hit]) / BALL_RADIUS_M


class Frame:
    def __init__(self, kind, moment, ticks, sequence):
        self.kind, self.moment, self.timestamp, self.sequence = kind, moment, ticks % 2**32, sequence
        self.pixels = None

    def asarray(self):
        """A view of the library's memory."""
        hit, depth_m, facing = ball_as_seen_by(self.kind)
        if self.kind == "color":
            self.pixels = np.full((1080, 1920, 4), 100 + self.moment % 50, np.uint8)
            rgbx = np.outer(0.5 + 0.5 * facing, (220, 40, 25, 0))
            self.pixels[hit] = rgbx if has("tegra") else rgbx[:, [2, 1, 0, 3]]
        else:
            self.pixels = np.full((424, 512), 2000 + self.moment % 50, np.float32)
            self.pixels[hit] = 1000 * depth_m
            self.pixels[:4, :3] = 0, np.nan, np.inf
        return self.pixels

    def delete(self):
        if self.pixels is not None:
            self.pixels[:] = 0
        del self.timestamp, self.sequence, self.kind


class SyncMultiFrameListener:
    """As src/frame_listener_impl.cpp in a default build, whose wait ignores its timeout."""

    def __init__(self, frame_types):
        self.kinds = {name.lower() for name, bit in vars(FrameType).items() if frame_types & bit}
        self.next_frames, self.released, self.device = {}, True, None

    def onNewFrame(self, frame):
        if frame.kind in self.kinds and self.released:
            self.next_frames[frame.kind] = frame

    def hasNewFrame(self):
        self.device.catch_up()
        return set(self.next_frames) == self.kinds

    def waitForNewFrame(self, frame_map=None, milliseconds=-1):
        while not self.hasNewFrame():
            time.sleep(0.001)
        frames, self.next_frames, self.released = self.next_frames, {}, False
        return frames

    def release(self, frames):
        self.device.catch_up()
        for frame in frames.values():
            frame.delete()
        frames.clear()
        self.released = True


class Device:
    """The library's threads are played out whenever a listener is used, so that a test may bring its own clock."""

    def __init__(self, pipeline):
        self.pipeline, self.listeners, self.start_s = pipeline, {}, None
        self.moment, self.color_sequence, self.decoder_free_s = 0, 0, 0
        self.on_the_way, self.random = [], random.Random(0)

    def setColorFrameListener(self, listener):
        self.listeners["color"], listener.device = listener, self

    def setIrAndDepthFrameListener(self, listener):
        self.listeners["depth"], listener.device = listener, self

    def start(self):
        if not has("no_start"):
            self.start_s = time.monotonic()

    def catch_up(self):
        words = read_words()
        if words is None:  # After an unplug the library stops its transfers for good, and says nothing.
            self.start_s = None
        if self.start_s is None:
            return
        if "segfault" in words:
            crash()
        if "hang" in words:
            ctypes.PyDLL(None).sleep(1000)  # With the GIL held.
        phase_s = float(words.get("phase_ms", 0)) / 1000
        now_s = time.monotonic() - self.start_s + phase_s
        while self.moment * PERIOD_S <= now_s:
            self.expose(words)
            self.moment += 1
        while self.on_the_way and self.on_the_way[0][0] <= now_s:
            arrival_s, kind, _, frame = heapq.heappop(self.on_the_way)
            if arrival_s >= phase_s:
                self.listeners[kind].onNewFrame(frame)

    def expose(self, words):
        def drawn_s(word, default):
            limits = [float(limit) / 1000 for limit in words.get(word, str(default)).split(":")]
            return self.random.uniform(limits[0], limits[-1])

        def send(frame, arrival_s):
            if f"no_{frame.kind}" not in words and self.random.random() >= float(words.get("lose", 0)):
                heapq.heappush(self.on_the_way, (arrival_s, frame.kind, frame.moment, frame))

        taken_s = self.moment * PERIOD_S
        ticks = FIRST_TICK + int(taken_s * TICKS_A_SECOND)
        if "dim" not in words or self.moment % 2:
            self.color_sequence += 1
            send(Frame("color", self.moment, ticks, self.color_sequence), taken_s + drawn_s("color_ms", "15:20"))
        if self.pipeline.decodes and taken_s >= self.decoder_free_s:
            self.decoder_free_s = taken_s + drawn_s("decode_ms", self.pipeline.decode_ms)
            frame = Frame("depth", self.moment, ticks - int(words.get("skew_ticks", 20)), self.moment)
            send(frame, self.decoder_free_s + drawn_s("depth_ms", "5:8"))
            self.pipeline.decodes = "gpu_error" not in words

    def getColorCameraParams(self):
        """Uninitialised memory until the start has read them."""
        return SimpleNamespace(**dict.fromkeys(vars(COLOR), 4.5e-41)) if self.start_s is None else COLOR

    def getIrCameraParams(self):
        return IR

    def stop(self):
        self.start_s = None

    def close(self):
        globals()["open_devices"] -= 1


class NullPointer:
    def __getattr__(self, name):
        crash()


class Freenect2:
    def enumerateDevices(self):
        return int(read_words() is not None)

    def getDeviceSerialNumber(self, index):
        return SERIAL

    def openDevice(self, name, pipeline):
        if pipeline.used:  # The first open owns it, even a failed one.
            crash()
        pipeline.used = True
        if name != SERIAL or read_words() is None or has("busy"):
            return NullPointer()
        globals()["open_devices"] += 1
        return Device(pipeline)
