"""What goes into the pipeline: a colour image, its aligned depth and the camera that took them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from rgbd_perception.errors import PerceptionError

OPTICAL_FRAME = "camera_color_optical_frame"
MAX_DEPTH_M = 65.535
"""What drivers send for "too far" is unknown too: infinity, or the largest 16-bit number of millimetres."""
WORKING_DEPTH_M = (0.02, 20.0)
"""Depth that lies wholly outside this is in other units. No depth camera sees nearer, and no fruit shows further."""
FISHEYE = "equidistant"
PINHOLE_MODELS = ("plumb_bob", "rational_polynomial")
PINHOLE_TERMS = (0, 4, 5, 8, 12, 14)
"""The lengths of OpenCV's model, each of which continues the last: k1 k2 p1 p2, k3, k4 k5 k6, s1 to s4, two tilts."""
COMMON_SIZES = (
    *((320, 240), (424, 240), (480, 270), (512, 424), (640, 360), (640, 400), (640, 480), (800, 600), (848, 480)),
    *((960, 540), (1024, 768), (1280, 720), (1280, 800), (1280, 960), (1920, 1080), (2048, 1536), (3840, 2160)),
)
USUALLY_OFF_CENTRE, RARELY_OFF_CENTRE, NEVER_OFF_CENTRE = 0.025, 0.05, 0.1
"""How far lenses put their principal point from the image's centre, as a share of its width or height."""
LEAST_FOCAL_LENGTH = 0.1
"""As a share of the image's width: a view of 157 degrees."""


def same_shape(size: tuple[float, float], other: tuple[float, float], tolerance: float = 0.01) -> bool:
    """Whether two pairs of width and height have the same proportions."""
    return abs(size[0] * other[1] - size[1] * other[0]) <= tolerance * abs(size[1] * other[0])


def _usable_distortion(model: str, terms: tuple[float, ...]) -> tuple[str, tuple[float, ...]]:
    """Drivers pad their terms with zeros, or send more than the model's name implies."""
    if model == FISHEYE:
        if not any(terms[4:]) and (len(terms) >= 4 or not any(terms)):
            return model, (*terms, 0.0, 0.0, 0.0, 0.0)[:4]
        if len(terms) == 8 and not any(terms[6:]):  # Orbbec keeps the pinhole's order: k1 k2 p1 p2 k3 k4.
            return model, terms[:2] + terms[4:6]
    elif model in PINHOLE_MODELS or not any(terms):
        count = max(count for count in PINHOLE_TERMS if count <= len(terms))
        if not any(terms[count:]):
            return "rational_polynomial" if count > 5 else "plumb_bob", terms[:count]
    raise PerceptionError(
        f"distortion model '{model}' with {len(terms)} terms is not supported: calibrate the camera as "
        f"{', '.join(PINHOLE_MODELS)} or {FISHEYE}, or use its rectified images"
    )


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
    cropped: bool = field(default=False, compare=False)
    """The image is a part of the sensor's, so its principal point may lie anywhere."""

    def __post_init__(self) -> None:
        finite = np.isfinite([self.fx, self.fy, self.cx, self.cy, *self.distortion]).all()
        if not finite or min(self.width, self.height, self.fx, self.fy) <= 0:
            raise PerceptionError("the camera is not calibrated: its size and focal length must be positive")
        model, terms = _usable_distortion(self.distortion_model, tuple(self.distortion))
        object.__setattr__(self, "distortion_model", model)
        object.__setattr__(self, "distortion", terms)

    @cached_property
    def fault(self) -> str | None:
        """Why these numbers cannot be those of an image of this size, if so."""
        if self.cropped:
            return None
        if self.fx < LEAST_FOCAL_LENGTH * self.width:
            return f"a focal length of {self.fx:.3g} is too short for {self.width} px: give the calibration in pixels"
        implied = np.array([2 * self.cx + 1, 2 * self.cy + 1])  # The size of the image whose centre it is.
        scale_x, scale_y = implied / (self.width, self.height)
        off_centre = max(abs(scale_x - 1), abs(scale_y - 1)) / 2
        if off_centre <= RARELY_OFF_CENTRE:
            return None
        # An image may be cropped. So the point must also be the centre of a common image, or of this one scaled.
        common = (*COMMON_SIZES, (self.height, self.width))
        of_common = any(np.abs(implied / size - 1).max() < 2 * USUALLY_OFF_CENTRE for size in common)
        of_scaled = abs(scale_x - scale_y) < 2 * USUALLY_OFF_CENTRE * max(scale_x, 1)
        if of_common or (of_scaled and off_centre > NEVER_OFF_CENTRE):
            return (
                f"the principal point ({self.cx:.0f}, {self.cy:.0f}) is the centre of an image of about "
                f"{implied[0]:.0f}x{implied[1]:.0f}, not of {self.width}x{self.height}: calibrate the camera at this "
                "resolution, or state the region of interest if the image is cropped"
            )
        return None

    @cached_property
    def distorts(self) -> bool:
        """A fisheye is no pinhole, even where all its terms are zero."""
        return self.distortion_model == FISHEYE or any(self.distortion)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], np.float64)

    def resized(self, width: int, height: int) -> Camera:
        """The camera whose images are this one's, resized."""
        sx, sy = width / self.width, height / self.height
        cx, cy = (self.cx + 0.5) * sx - 0.5, (self.cy + 0.5) * sy - 0.5
        return replace(self, width=width, height=height, fx=self.fx * sx, fy=self.fy * sy, cx=cx, cy=cy)

    def windowed(self, roi_xywh: tuple[int, int, int, int], binning: tuple[int, int]) -> Camera:
        """The camera of a region of this one's sensor, binned. As in CameraInfo, zeros mean all of it, unbinned."""
        x, y, width, height = roi_xywh
        width, height = width or self.width, height or self.height
        bin_x, bin_y = max(binning[0], 1), max(binning[1], 1)
        cropped = (width, height) != (self.width, self.height)
        if cropped and self.fault:
            raise PerceptionError(self.fault)
        fx, fy, cx, cy = self.fx / bin_x, self.fy / bin_y, (self.cx - x) / bin_x, (self.cy - y) / bin_y
        return replace(self, width=width // bin_x, height=height // bin_y, fx=fx, fy=fy, cx=cx, cy=cy, cropped=cropped)

    def on_sensor(self) -> tuple[Camera, tuple[int, int, int, int]]:
        """The reverse of `windowed`, for a CameraInfo: a sensor centred on the lens, and our region of it."""
        if not self.cropped:
            return self, (0, 0, 0, 0)
        half_width = int(max(self.cx, self.width - self.cx)) + 2
        half_height = int(max(self.cy, self.height - self.cy)) + 2
        x, y = half_width - round(self.cx), half_height - round(self.cy)
        sensor = replace(self, width=2 * half_width, height=2 * half_height, cx=self.cx + x, cy=self.cy + y)
        return sensor, (x, y, self.width, self.height)

    def rays(self, pixels_uv: np.ndarray) -> np.ndarray:
        """The point at a depth of 1 m behind each pixel: (..., 2) to (..., 3)."""
        rays = np.empty((*pixels_uv.shape[:-1], 3), np.float32)
        rays[..., 2] = 1
        if self.distorts and pixels_uv.size:
            undistort = cv2.fisheye.undistortPoints if self.distortion_model == FISHEYE else cv2.undistortPoints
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
    """From the optical frame to `fixed_frame`. Without it, `pose` serves where that setting is given."""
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
            object.__setattr__(self, "fault", self.fault or _unit_fault(depth_m))
            if not (depth_m.min() >= 0 and depth_m.max() < MAX_DEPTH_M):
                depth_m = np.where((depth_m > 0) & (depth_m < MAX_DEPTH_M), depth_m, 0)
            object.__setattr__(self, "depth_m", depth_m.astype(np.float32, copy=False))
        if camera is not None and (camera.width, camera.height) != self.size:
            raise PerceptionError(
                f"the calibration is for {camera.width}x{camera.height} images but colour is {width}x{height}: "
                "give the calibration of this resolution"
            )
        for name in ("pose", "fixed_pose", "reach_pose"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _rigid(getattr(self, name), name))

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.color.shape[1], self.color.shape[0]

    @cached_property
    def depth_coverage(self) -> float:
        """The share of the image that has depth, from a sample of its pixels."""
        return 0.0 if self.depth_m is None else float(np.mean(self.depth_m[::4, ::4] > 0))

    @cached_property
    def blindness(self) -> str | None:
        """Why this frame can give no 3D results, if so."""
        if self.fault:
            return self.fault
        if self.depth_m is None:
            return "no depth image came with the colour image"
        if self.camera is None:
            return "there is no camera calibration"
        has_depth = self.depth_m[::64, ::64].any() or self.depth_coverage  # A few pixels usually settle it.
        return self.camera.fault or (None if has_depth else "the depth image is empty")


def _unit_fault(depth_m: np.ndarray) -> str | None:
    """Units that are 1000 times off show in the image alone. Smaller errors show only in the size of the fruit."""
    sample = depth_m[::8, ::8]
    # The largest 16-bit number is no measurement.
    measured = sample[np.isfinite(sample) & (sample > 0) & (np.abs(sample - MAX_DEPTH_M) > 0.0005)]
    nearest, furthest = WORKING_DEPTH_M
    for outside, words in ((measured < nearest, f"under {nearest}"), (measured > furthest, f"over {furthest:.0f}")):
        if outside.size and outside.mean() > 0.99:
            return (
                f"all depth is {words} m: if the scene is not, set the driver's depth unit so that integers are "
                "millimetres and floats are metres"
            )
    return None


def _rigid(pose: np.ndarray, name: str) -> np.ndarray:
    pose = np.asarray(pose, np.float64)
    if pose.shape != (4, 4) or not np.isfinite(pose).all():
        raise PerceptionError(f"{name} must be a 4x4 matrix of finite numbers")
    rotation = pose[:3, :3]
    # Loose enough for a matrix that was typed in with two decimals.
    turns_only = np.abs(rotation.T @ rotation - np.eye(3)).max() < 0.02 and np.linalg.det(rotation) > 0
    if not turns_only or np.abs(pose[3] - (0, 0, 0, 1)).max() > 1e-6:
        raise PerceptionError(f"{name} must be a rotation and a translation, with 0 0 0 1 as its last row")
    return pose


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
