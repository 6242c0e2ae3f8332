"""Which detection is which track."""

from __future__ import annotations

import numpy as np
from scipy.optimize import linear_sum_assignment

from rgbd_perception.targets.tracks import Tracks

GATE = 0.6
"""How far a box may be from where its track expects it, in box sizes."""
MOST_UNLIKE = 0.6
UNLIKE_PER_MATURITY = 0.3
"""A step of maturity makes two boxes as unlike as a difference of 30% in size."""
JUMP_M = 0.035
"""A fruit that is this much nearer or farther than its track is another fruit."""
SAME_SHIFT = 0.25
"""Two boxes moved alike if their shifts differ by less than this, in box sizes."""
LEAST_WITNESSES = 3
"""This many fruit must agree on a motion for it to be the camera's."""
LEAST_MATCHED = 0.3
"""If a smaller share matches, the view has changed, and the few matches are chance."""


def match(tracks: Tracks, seen: Tracks) -> tuple[np.ndarray, np.ndarray]:
    """Rows of `tracks` and of `seen` that are the same fruit. The arrays between are (track, detection)."""
    nothing = np.zeros(0, int), np.zeros(0, int)
    if not len(tracks) or not len(seen):
        return nothing
    offsets_px = seen.centres_px - tracks.centres_px[:, None]
    deeper_m = seen.positions_m[:, 2] - tracks.positions_m[:, 2:]
    sizes_px = np.maximum(seen.sizes_px, tracks.sizes_px[:, None])
    maturity_steps = np.abs(seen.maturity_probs @ (0, 1, 2) - (tracks.maturity_probs @ (0, 1, 2))[:, None])
    unlike = 1 - np.minimum(seen.sizes_px, tracks.sizes_px[:, None]) / sizes_px + UNLIKE_PER_MATURITY * maturity_steps

    # What the camera did since the last frame: the shift that most detections' likeliest tracks agree on.
    likeliest = (np.linalg.norm(offsets_px, axis=2) / sizes_px + 3 * unlike).argmin(axis=0), np.arange(len(seen))
    shifts_px = offsets_px[likeliest]
    moved_alike = np.linalg.norm(shifts_px[:, None] - shifts_px, axis=2) < SAME_SHIFT * seen.sizes_px
    witnesses = moved_alike[moved_alike.sum(axis=1).argmax()]
    if witnesses.sum() >= LEAST_WITNESSES:
        offsets_px -= shifts_px[witnesses].mean(axis=0)
    approaches_m = np.sort(deeper_m[likeliest][witnesses & np.isfinite(deeper_m[likeliest])])
    if len(approaches_m) >= LEAST_WITNESSES:
        deeper_m -= approaches_m[len(approaches_m) // 2]

    cost = np.linalg.norm(offsets_px, axis=2) / sizes_px + 0.5 * unlike
    allowed = (cost < GATE) & (unlike < MOST_UNLIKE) & ~(np.abs(deeper_m) > JUMP_M)
    old, new = linear_sum_assignment(np.where(allowed, cost, GATE))
    kept = allowed[old, new]
    return nothing if kept.sum() < LEAST_MATCHED * min(len(tracks), len(seen)) else (old[kept], new[kept])
