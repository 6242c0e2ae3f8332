"""The text of `mount_pose`: x y z in metres, then roll, pitch and yaw in radians about the fixed axes, as in a URDF."""

from __future__ import annotations

import warnings

import numpy as np
from scipy.spatial.transform import Rotation


def pose_matrix(text: str) -> np.ndarray:
    numbers = [float(word) for word in text.split()]
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("xyz", numbers[3:]).as_matrix(), numbers[:3]
    return pose


def pose_text(pose: np.ndarray) -> str:
    with warnings.catch_warnings():  # A camera that looks straight down has many right answers, and any will do.
        warnings.filterwarnings("ignore", "Gimbal lock")
        angles = Rotation.from_matrix(pose[:3, :3]).as_euler("xyz")
    return " ".join(f"{number:.4f}" for number in (*pose[:3, 3], *angles))
