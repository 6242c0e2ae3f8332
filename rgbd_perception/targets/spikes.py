"""Rice spikes in 3D, from the mask and depth."""

from __future__ import annotations

import math

import cv2
import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import SPIKE, Spikes

SAMPLES = 320 * 180
"""About as many as the depth camera resolves of a thin spike."""
STEP_M = 0.04
"""Neighbouring pixels that are further apart than this in depth belong to different things."""
LEAST_SAMPLES = 8
NEIGHBOURS = np.ones((3, 3), np.uint8)
NO_SPIKES = Spikes(np.empty((0, 3)), np.empty((0, 3)), np.empty((0, 3, 3)))


def find_spikes(mask: np.ndarray, frame: RgbdFrame) -> Spikes:
    assert frame.depth_m is not None and frame.camera is not None
    step = max(1, round(math.sqrt(mask.size / SAMPLES)))
    depth_m = frame.depth_m[::step, ::step]
    on_spike = mask[::step, ::step] == SPIKE
    measured = on_spike & (depth_m > 0)
    if np.count_nonzero(measured) < LEAST_SAMPLES:
        return NO_SPIKES
    surface_m = np.where(measured, depth_m, np.float32(np.inf))
    # Thin things are full of small holes, which must not cut a spike into pieces.
    surface_m = np.where(on_spike & ~measured, cv2.erode(surface_m, NEIGHBOURS), surface_m)
    # A mask spills over a thin spike onto what lies behind it. Only the nearest surface around a pixel counts, which
    # also parts spikes that touch in the image but not in the field.
    body = surface_m < cv2.erode(surface_m, NEIGHBOURS) + STEP_M
    rows, columns = np.nonzero(body & measured)
    owners = cv2.connectedComponents(body.view(np.uint8))[1][rows, columns].astype(np.intp)
    kept = np.flatnonzero(np.bincount(owners)[owners] >= LEAST_SAMPLES)
    if not len(kept):
        return NO_SPIKES
    kept = kept[owners[kept].argsort(kind="stable")]
    rows, columns = rows[kept], columns[kept]
    points = frame.camera.rays(np.column_stack([columns, rows]) * step) * depth_m[rows, columns, None].astype(float)
    if frame.pose is not None:
        points = points @ frame.pose[:3, :3].T + frame.pose[:3, 3]
    _, starts, counts = np.unique(owners[kept], return_index=True, return_counts=True)
    centres = np.add.reduceat(points, starts) / counts[:, None]
    arms = points - np.repeat(centres, counts, axis=0)
    covariances = np.add.reduceat(arms[:, :, None] * arms[:, None], starts) / counts[:, None, None]
    return Spikes(centres, np.maximum.reduceat(points, starts) - np.minimum.reduceat(points, starts), covariances)
