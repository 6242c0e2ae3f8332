"""What the perception node did since it last reported to /diagnostics."""

from __future__ import annotations

import time
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from rgbd_perception.results import Tomatoes

RECURRING = 0.2
"""A fault that comes and goes is reported if it struck this share of the frames."""


@dataclass
class Period:
    started_s: float = field(default_factory=time.monotonic)
    latencies_s: list[float] = field(default_factory=list)
    faults: list[str | None] = field(default_factory=list)
    """One for each frame."""

    @property
    def recurring_fault(self) -> str | None:
        faults = [fault for fault in self.faults if fault]
        return faults[-1] if faults and len(faults) >= RECURRING * len(self.faults) else None

    def figures(self, color_images: int, depth_images: int) -> dict[str, str]:
        seconds = time.monotonic() - self.started_s
        return {
            "color_rate_hz": f"{color_images / seconds:.1f}",
            "depth_rate_hz": f"{depth_images / seconds:.1f}",
            "result_rate_hz": f"{len(self.latencies_s) / seconds:.1f}",
            "latency_ms": f"{1000 * np.median(self.latencies_s):.0f}" if self.latencies_s else "",
        }


def count_offers(tomatoes: Tomatoes | None) -> dict[str, int]:
    """How many of a frame's fruit are offered, and how many are not for each reason, the commonest first."""
    if tomatoes is None:
        return {}
    reasons = Counter(tomatoes.why_not[~tomatoes.offered].tolist())
    return {"offered": int(tomatoes.offered.sum())} | {f"why_not: {why}": count for why, count in reasons.most_common()}
