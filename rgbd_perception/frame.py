"""What goes into the pipeline: a colour image, its aligned depth and the camera that took them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from rgbd_perception.errors import PerceptionError

OPTICAL_FRAME = "camera_color_optical_frame"
MAX_DEPTH_M = 65.535
"""What drivers send for "too far" is unknown too: infinity, or the largest 16-bit number of millimetres."""
DISTORTION_TERMS = {"plumb_bob": (4, 5), "rational_polynomial": (8,), "equidistant": (4,)}


@dataclass(frozen=True)
class Camera:
    """Intrinsics as ROS and OpenCV give them: the first pixel's centre is at (0, 0)."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    distortion_model: str = "plumb_bob"

    def __post_init__(self) -> None:
        finite = np.isfinite([self.fx, self.fy, self.cx, self.cy, *self.distortion]).all()
        if not finite or min(self.width, self.height, self.fx, self.fy) <= 0:
            raise PerceptionError("the camera is not calibrated: its size and focal length must be positive")
        if any(self.distortion) and len(self.distortion) not in DISTORTION_TERMS.get(self.distortion_model, ()):
            raise PerceptionError(
                f"distortion model '{self.distortion_model}' with {len(self.distortion)} terms is not supported"
            )

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], np.float64)

    def resized(self, width: int, height: int) -> Camera:
        """The camera whose images are this one's, resized."""
        sx, sy = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        return replace(self, width=width, height=height, fx=self.fx * sx, fy=self.fy * sy, cx=cx, cy=cy)

    def rays(self, pixels_uv: np.ndarray) -> np.ndarray:
        """The point at a depth of 1 m behind each pixel: (..., 2) to (..., 3)."""
        rays = np.ones((*pixels_uv.shape[:-1], 3), np.float32)
        if any(self.distortion) and pixels_uv.size:
            undistort = cv2.fisheye.undistortPoints if self.distortion_model == "equidistant" else cv2.undistortPoints
            flat = pixels_uv.reshape(-1, 1, 2).astype(np.float64)
            rays[..., :2] = undistort(flat, self.matrix, np.array(self.distortion)).reshape(pixels_uv.shape)
        else:
            rays[..., 0] = (pixels_uv[..., 0] - self.cx) / self.fx
            rays[..., 1] = (pixels_uv[..., 1] - self.cy) / self.fy
        return rays


@dataclass(frozen=True)
class RgbdFrame:
    """One view of the crop.

    `color` is RGB uint8. `depth_m` is float32 metres along the optical axis, on the colour image's pixels,
    and 0 where unknown. `pose` is the 4x4 transform from the optical frame to the frame that results are wanted in.
    """

    color: np.ndarray
    depth_m: np.ndarray | None = None
    camera: Camera | None = None
    stamp_ns: int | None = None
    name: str = ""
    frame_id: str = OPTICAL_FRAME
    pose: np.ndarray | None = None
    fixed_pose: np.ndarray | None = None
    """From the optical frame to `fixed_frame`, where that differs from `pose`."""
    reach_pose: np.ndarray | None = None
    """From the optical frame to `reach_frame`."""
    fault: str | None = None
    """Why the camera's input cannot be trusted for 3D, as a sentence with the cause and the fix."""

    def __post_init__(self) -> None:
        color, depth_m, camera = self.color, self.depth_m, self.camera
        if color.dtype != np.uint8 or color.ndim != 3 or color.shape[2] != 3 or not color.size:
            raise PerceptionError(f"colour must be uint8 of shape (height, width, 3), not {color.dtype} {color.shape}")
        width, height = self.size
        if depth_m is not None:
            if depth_m.dtype.kind != "f":
                raise PerceptionError(f"depth must be floating-point metres, not {depth_m.dtype}")
            if depth_m.shape != (height, width):
                shape = "x".join(map(str, depth_m.shape[::-1]))
                raise PerceptionError(f"depth is {shape} but colour is {width}x{height}: depth must be aligned to it")
            if not (depth_m.min() >= 0 and depth_m.max() < MAX_DEPTH_M):
                depth_m = np.where((depth_m > 0) & (depth_m < MAX_DEPTH_M), depth_m, 0)
            object.__setattr__(self, "depth_m", depth_m.astype(np.float32, copy=False))
        if camera is not None and (camera.width, camera.height) != self.size:
            raise PerceptionError(
                f"the calibration is for {camera.width}x{camera.height} images but colour is {width}x{height}"
            )

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.color.shape[1], self.color.shape[0]

    @cached_property
    def depth_coverage(self) -> float:
        """The share of the image that has depth, from a sample of its pixels."""
        return 0.0 if self.depth_m is None else float(np.mean(self.depth_m[::4, ::4] > 0))

    @property
    def blindness(self) -> str | None:
        """Why this frame can give no 3D results, if so."""
        if self.fault:
            return self.fault
        if self.depth_m is None:
            return "no depth image came with the colour image"
        if self.camera is None:
            return "there is no camera calibration"
        return None if self.depth_coverage else "the depth image is empty"


def from_millimetres(depth_mm: np.ndarray) -> np.ndarray:
    return np.multiply(depth_mm, np.float32(0.001), dtype=np.float32)


def to_millimetres(depth_m: np.ndarray) -> np.ndarray:
    """16-bit millimetres. What does not fit becomes unknown."""
    depth_mm = np.rint(depth_m * 1000)
    return np.where(depth_mm < 65536, depth_mm, 0).astype(np.uint16)


def resize_color(color: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Bilinear resizing, after halving while that would skip pixels: as smooth as area averaging, and faster."""
    while color.shape[1] >= 2 * size[0] and color.shape[0] >= 2 * size[1]:
        color = cv2.resize(color, (color.shape[1] // 2, color.shape[0] // 2))
    return cv2.resize(color, size)


def resize_nearest(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """For depth and labels, where a blend of two values is neither."""
    return cv2.resize(image, size, interpolation=cv2.INTER_NEAREST_EXACT)
