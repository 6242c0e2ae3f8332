"""Pairs the Kinect's colour and depth streams by the camera's own clock.

libfreenect2's listener never compares times: it fires once it holds a frame of each kind. Colour is decoded in under
20 ms and depth in 5 to 200 ms, so what it hands over together is often frames apart. Hence a listener for each stream.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rgbd_perception.errors import PerceptionError

TICK_NS = 125_000
TICKS_WRAP = 2**32
MAX_SKEW_TICKS = 134
"""Half of a frame's 267 ticks. The sensors have no common trigger, so a frame's partner is the nearest in time."""
DIM_PERIOD_TICKS = 400
"""Colour comes every 267 ticks, and every 533 in dim light."""
QUEUE_FRAMES = 20
"""Two thirds of a second: how long colour waits for its depth."""
CLOCK_DRIFT = 1e-4
"""How much slower than the host's the camera's clock may run. Crystals are good to about half of this."""
POLL_S = 0.002
SILENT_S = 1.5
FIRST_PAIR_S = 5.0


def ticks_between(earlier: int, later: int) -> int:
    """Signed, and right across the counter's wrap every 6.2 days."""
    return (later - earlier + TICKS_WRAP // 2) % TICKS_WRAP - TICKS_WRAP // 2


class DeviceClock:
    """Turns the device's tick count into host time, by the quickest delivery seen so far."""

    def __init__(self) -> None:
        self._last: tuple[int, int] | None = None

    def stamp_ns(self, ticks: int, arrival_ns: int) -> int:
        stamp = arrival_ns
        if self._last:
            last_ticks, last_stamp = self._last
            expected = last_stamp + round(ticks_between(last_ticks, ticks) * TICK_NS * (1 + CLOCK_DRIFT))
            if arrival_ns - expected < SILENT_S * 1e9:  # Or else the host's clock was set forward.
                stamp = min(expected, arrival_ns)
        self._last = ticks, stamp
        return stamp


class Exposure(NamedTuple):
    """One frame of one stream."""

    pixels: np.ndarray
    ticks: int
    sequence: int
    stamp_ns: int


class Stream:
    """A listener, and copies of its latest frames. `copy` makes an array of our own from the library's."""

    def __init__(self, listener: Any, kind: str, copy: Callable[[np.ndarray], np.ndarray]) -> None:
        self.listener, self._kind, self._copy = listener, kind, copy
        self.waiting: deque[Exposure] = deque(maxlen=QUEUE_FRAMES)
        self._clock = DeviceClock()

    def poll(self) -> bool:
        """Whether a frame came. A default build of libfreenect2 ignores a wait's timeout, so this never waits."""
        if not self.listener.hasNewFrame():
            return False
        frames = self.listener.waitForNewFrame()
        try:
            frame = frames[self._kind]
            stamp_ns = self._clock.stamp_ns(frame.timestamp, time.time_ns())
            self.waiting.append(Exposure(self._copy(frame.asarray()), frame.timestamp, frame.sequence, stamp_ns))
        finally:
            # At once: until then the listener discards what comes, and the GPU decoders have only two buffers.
            self.listener.release(frames)
        return True

    def drop_through(self, used: Exposure) -> None:
        while self.waiting.popleft() is not used:
            pass


class Pair(NamedTuple):
    color: Exposure
    depth: Exposure
    dim: bool
    """The colour camera has halved its rate."""


class Pairing:
    def __init__(self, color: Stream, depth: Stream) -> None:
        self._color, self._depth = color, depth
        self._last_color: Exposure | None = None

    def read(self) -> Pair:
        """The next pair. Going too long without one is an error, whether or not frames come."""
        deadline = time.monotonic() + (SILENT_S if self._last_color else FIRST_PAIR_S)
        colors = depths = 0
        while True:
            colors += self._color.poll()
            depths += self._depth.poll()
            if pair := self._take_newest():
                return pair
            if time.monotonic() > deadline:
                raise PerceptionError(_why_no_pairs(colors, depths))
            time.sleep(POLL_S)

    def _take_newest(self) -> Pair | None:
        for color in reversed(self._color.waiting):
            for depth in self._depth.waiting:
                if abs(ticks_between(color.ticks, depth.ticks)) <= MAX_SKEW_TICKS:
                    self._color.drop_through(color)
                    self._depth.drop_through(depth)
                    last, self._last_color = self._last_color or color, color
                    dim = ticks_between(last.ticks, color.ticks) > DIM_PERIOD_TICKS * (color.sequence - last.sequence)
                    return Pair(color, depth, dim)
        return None


def _why_no_pairs(colors: int, depths: int) -> str:
    # A stream that dies may still hand over the one frame that its listener held.
    has_color, has_depth = colors > 1, depths > 1
    if has_color and has_depth:
        return "the Kinect V2 sends colour and depth, but never of the same moment: is the computer overloaded?"
    if has_color:
        return "the Kinect V2 sends colour but no depth: has the depth pipeline a GPU, and the camera a USB 3 bus?"
    if has_depth:
        return "the Kinect V2 sends depth but no colour: give it a USB 3 bus of its own"
    return "the Kinect V2 stopped sending frames: is it unplugged?"
