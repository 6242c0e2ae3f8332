"""Follows fruit from frame to frame.

Fruit hang still and the camera moves, so all of them move together. That common motion is measured in each frame and
applied to every track before anything is smoothed, which is why smoothing adds no lag, and why no TF is needed.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import Tomatoes

COAST_S = 0.5
"""A track that is unseen for longer ends."""
NOMINAL_PERIOD_NS = 10**9 // 30
STEADY_FRAMES = 3
GATE = 0.6
"""How far a box may be from where its track expects it, in box sizes."""
JUMP_M = 0.035
"""A fruit that is this much nearer or farther than its track is another fruit."""
SETTLED_M = 0.012

_TRACK = np.dtype(
    [
        ("number", np.int64),
        ("seen_ns", np.int64),
        ("centre", np.complex128),  # In the image, as x + iy.
        ("size", float),
        ("maturity", float, 3),
        ("occluded", float),
        ("hits", np.int64),
        ("position", float, 3),  # In the optical frame; NaN until located.
        ("diameter", float),
        ("variance", float),
        ("settled", np.int64),  # Frames in which the measured position agreed with the track's, less those without one.
    ]
)


class Tracker:
    """Ids are `prefix` and a number that only rises, so none is used twice, even after a reset."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix, self._next_number = prefix, 1
        self._stamp_ns = 0
        self._view: object = None
        self.reset()

    def reset(self) -> None:
        self._tracks = np.zeros(0, _TRACK)
        self._flow_px_ns = 0j

    def update(self, tomatoes: Tomatoes, frame: RgbdFrame) -> Tomatoes:
        """The same fruit, with ids and smoothed. A track that was not seen in this frame is not among them."""
        stamp_ns = self._stamp_ns + NOMINAL_PERIOD_NS if frame.stamp_ns is None else frame.stamp_ns
        elapsed_ns, view = stamp_ns - self._stamp_ns, (frame.size, frame.frame_id)
        if not 0 < elapsed_ns <= COAST_S * 1e9 or view != self._view:
            self.reset()
        self._stamp_ns, self._view = stamp_ns, view
        tracks = self._tracks[stamp_ns - self._tracks["seen_ns"] <= COAST_S * 1e9]
        tracks["centre"] += self._flow_px_ns * elapsed_ns

        seen = _as_tracks(tomatoes, stamp_ns)
        old, new = _associate(tracks, seen)
        if len(old):
            self._flow_px_ns += _follow_camera(tracks, old, seen[new]) / elapsed_ns
            seen[new] = _merge(tracks[old], seen[new])
        elif len(seen):  # Another view: neither the old fruit nor their motion is of use.
            tracks, self._flow_px_ns = tracks[:0], 0j
        fresh = seen["number"] == 0
        seen["number"][fresh] = self._next_number + np.arange(fresh.sum())
        self._next_number += int(fresh.sum())
        coasting = np.bincount(old, minlength=len(tracks)) == 0
        self._tracks = np.frombuffer(seen.tobytes() + tracks[coasting].tobytes(), _TRACK)  # Quicker than concatenate.

        located = tomatoes.located
        return replace(
            tomatoes,
            ids=np.array([f"{self._prefix}{number}" for number in seen["number"].tolist()], str),
            maturity_probs=seen["maturity"],
            occluded_probs=seen["occluded"],
            positions_m=np.where(located[:, None], seen["position"], np.nan),
            diameters_m=np.where(located, seen["diameter"], np.nan),
            steady=located & (seen["settled"] >= STEADY_FRAMES),
        )


def _as_tracks(tomatoes: Tomatoes, stamp_ns: int) -> np.ndarray:
    x1, y1, x2, y2 = tomatoes.boxes_xyxy.T
    seen = np.zeros(len(tomatoes), _TRACK)
    seen["seen_ns"], seen["hits"], seen["settled"] = stamp_ns, 1, tomatoes.located
    seen["centre"], seen["size"] = (x1 + x2 + 1j * (y1 + y2)) / 2, np.maximum(x2 - x1, y2 - y1)
    seen["maturity"], seen["occluded"] = tomatoes.maturity_probs, tomatoes.occluded_probs
    seen["position"], seen["diameter"] = tomatoes.positions_m, tomatoes.diameters_m
    seen["variance"] = np.trace(tomatoes.covariances_m2, axis1=1, axis2=2)
    return seen


def _associate(tracks: np.ndarray, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows of `tracks` and of `seen` that are the same fruit."""
    nothing = np.zeros(0, int), np.zeros(0, int)
    if not len(tracks) or not len(seen):
        return nothing
    offsets = seen["centre"] - tracks["centre"][:, None]
    sizes = np.maximum(seen["size"], tracks["size"][:, None])
    unlike = 1 - np.minimum(seen["size"], tracks["size"][:, None]) / sizes
    unlike += 0.3 * np.abs(seen["maturity"] @ (0, 1, 2) - (tracks["maturity"] @ (0, 1, 2))[:, None])
    deeper = seen["position"][:, 2] - tracks["position"][:, 2:]

    # What the camera did since the last frame: the shift that most detections' likeliest tracks agree on.
    columns = np.arange(len(seen))
    nearest = (np.abs(offsets) / sizes + 3 * unlike).argmin(axis=0)
    shifts = offsets[nearest, columns]
    agreeing = np.abs(shifts[:, None] - shifts) < 0.25 * seen["size"]
    agreeing = agreeing[agreeing.sum(axis=1).argmax()]
    if agreeing.sum() >= 3:
        offsets -= shifts[agreeing].mean()
    approach = deeper[nearest, columns][agreeing]
    approach = np.sort(approach[np.isfinite(approach)])
    if len(approach) >= 3:
        deeper -= approach[len(approach) // 2]

    cost = np.abs(offsets) / sizes + 0.5 * unlike
    allowed = (cost < GATE) & (unlike < 0.6) & ~(np.abs(deeper) > JUMP_M)
    old, new = linear_sum_assignment(np.where(allowed, cost, GATE))
    kept = allowed[old, new]
    # If hardly anything matches, the view has changed, and the few matches are chance.
    return nothing if kept.sum() < 0.3 * min(len(tracks), len(seen)) else (old[kept], new[kept])


def _follow_camera(tracks: np.ndarray, old: np.ndarray, matched: np.ndarray) -> complex:
    """Moves all tracks as the matched ones moved. Returns the shift in the image."""
    before, moves = tracks["centre"][old], matched["centre"] - tracks["centre"][old]
    middle, shift = before.mean(), moves.mean()
    arms = before - middle
    zoom_and_turn = np.vdot(arms, moves - shift) / (np.vdot(arms, arms).real + 1e4)
    tracks["centre"] += shift + zoom_and_turn * (tracks["centre"] - middle)

    steps = matched["position"] - tracks["position"][old]
    known = np.isfinite(steps[:, 0])
    if not known.any():
        tracks["position"] = np.nan  # The camera's move is unknown, so every stored position is stale.
        return complex(shift)
    points, steps = tracks["position"][old[known]], steps[known]
    weights = 1 / (matched["variance"] + tracks["variance"][old])[known]
    weights /= weights.sum()
    pivot, travel = weights @ points, weights @ steps
    arms = points - pivot
    spread, twist = arms.T * weights @ arms, arms.T * weights @ (steps - travel)
    inertia = (spread.trace() + 1e-4) * np.eye(3) - spread
    x, y, z = np.linalg.solve(inertia, (twist - twist.T)[(1, 2, 0), (2, 0, 1)])
    tracks["position"] += travel + (tracks["position"] - pivot) @ np.array([[0, z, -y], [-z, 0, x], [y, -x, 0]])
    return complex(shift)


def _merge(tracks: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """`seen`, with what its tracks knew."""
    seen["number"], seen["hits"] = tracks["number"], tracks["hits"] + 1
    gain = np.maximum(1 / seen["hits"], 0.1)[:, None]
    seen["maturity"] = gain * seen["maturity"] + (1 - gain) * tracks["maturity"]
    seen["occluded"] = 0.6 * seen["occluded"] + 0.4 * tracks["occluded"]

    surprise = seen["position"] - tracks["position"]
    agrees = (surprise**2).sum(axis=1) < SETTLED_M**2
    lost = np.isnan(seen["diameter"])
    settled = np.where(lost, np.maximum(tracks["settled"] - 1, 0), np.minimum(tracks["settled"] + 1, 2 * STEADY_FRAMES))
    seen["settled"] = np.where(agrees | lost, settled, 1)
    gain = np.maximum(tracks["variance"] / (tracks["variance"] + seen["variance"]), 0.3)
    for name, weight in (("position", gain[:, None]), ("diameter", gain), ("variance", gain)):
        seen[name][agrees] = (weight * seen[name] + (1 - weight) * tracks[name])[agrees]
        seen[name][lost] = tracks[name][lost]
    return seen
