"""Pairs each colour message with the depth that was taken with it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any, Protocol

from rgbd_perception.messages.decoding import stamp_ns

COLOR, DEPTH = 0, 1
SLOP_NS = 15_000_000
"""Under half a frame at 30 Hz: with more, one lost frame pairs every later one with its neighbour's depth."""
QUEUE = 15
SAME_PASS_NS = 500_000_000
DEPTH_STOPPED_AFTER = 30
"""After this many colour frames without depth, the next ones no longer wait for it."""

Pair = tuple[Any, Any]
"""Colour, and depth or None."""


class Matcher(Protocol):
    def add(self, stream: int, message: Any) -> Pair | None: ...


class NearestMatcher:
    """What message_filters' ApproximateTimeSynchronizer does, for bags and for ROS installations that lack it."""

    def __init__(self) -> None:
        self._queues: tuple[deque[Any], deque[Any]] = deque(maxlen=QUEUE), deque(maxlen=QUEUE)

    def add(self, stream: int, message: Any) -> Pair | None:
        others, stamp = self._queues[1 - stream], stamp_ns(message)
        gap, index = min(((abs(stamp_ns(other) - stamp), i) for i, other in enumerate(others)), default=(SLOP_NS, 0))
        if gap >= SLOP_NS:
            self._queues[stream].append(message)
            return None
        other = others[index]
        del others[index]
        return (message, other) if stream == COLOR else (other, message)


class Synchronizer:
    """Gives out every colour message once and in order: with its depth, or alone once that can no longer come."""

    def __init__(self, make_matcher: Callable[[], Matcher] = NearestMatcher) -> None:
        self._make_matcher, self._matcher = make_matcher, make_matcher()
        self._colors: deque[Any] = deque()
        self._depths: deque[Any] = deque(maxlen=QUEUE)
        self.last_stamps_ns: list[int | None] = [None, None]
        self._unpaired = 0

    def add(self, stream: int, message: Any) -> list[Pair]:
        stamp, last = stamp_ns(message), self.last_stamps_ns[stream]
        out = self._rewind(stream, stamp) if last is not None and stamp < last else []
        self.last_stamps_ns[stream] = stamp
        (self._colors if stream == COLOR else self._depths).append(message)
        if pair := self._matcher.add(stream, message):
            if any(color is pair[COLOR] for color in self._colors):
                while self._colors[0] is not pair[COLOR]:
                    out.append((self._colors.popleft(), None))
                self._colors.popleft()
                out.append(pair)
            self._depths = deque((depth for depth in self._depths if depth is not pair[DEPTH]), QUEUE)
            self._unpaired = 0
        return out + self.give_up(keep=0 if self._unpaired >= DEPTH_STOPPED_AFTER else QUEUE)

    @property
    def oldest_waiting(self) -> Any:
        return self._colors[0] if self._colors else None

    def give_up(self, keep: int = 0) -> list[Pair]:
        """The waiting colour messages, but for the newest `keep`, without depth."""
        out = [(self._colors.popleft(), None) for _ in range(len(self._colors) - keep)]
        self._unpaired += len(out)
        return out

    def _rewind(self, stream: int, stamp: int) -> list[Pair]:
        """Forgets the last pass. The other stream may have gone back first; what it sent since then is kept."""
        self._matcher = self._make_matcher()
        other = self._depths if stream == COLOR else self._colors
        kept = [message for message in other if abs(stamp_ns(message) - stamp) <= SAME_PASS_NS]
        out = [(color, None) for color in self._colors if not any(color is message for message in kept)]
        self._colors.clear()
        self._depths.clear()
        other.extend(kept)
        for message in kept:
            self._matcher.add(1 - stream, message)
        return out
