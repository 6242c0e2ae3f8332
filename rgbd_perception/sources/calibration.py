"""Camera calibration files, in the formats of ROS's camera_calibration, of OpenCV and of kinect2_bridge."""

from __future__ import annotations

import difflib
import re
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import yaml
from pydantic import BaseModel, ConfigDict, Field, model_validator

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import FISHEYE, PINHOLE_MODELS, Camera
from rgbd_perception.yaml_files import read_yaml, validated

KINECT_COLOR_SIZE, KINECT_DEPTH_SIZE = (1920, 1080), (512, 424)
LENS_WORDS = re.compile(r"dist(?!ance)|coef|model|lens|fisheye|radial|tangential|^(d|xi|[kp]\d)$", re.IGNORECASE)
"""A key with one of these in its name describes the lens, so it may not be passed over."""


class _Numbers(BaseModel):
    """A matrix, as ROS and OpenCV write one, or as a plain list."""

    model_config = ConfigDict(extra="forbid")
    rows: int = 1
    cols: int = 0
    dt: str = Field("d", exclude=True)
    data: list[float]

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        return {"data": np.ravel(value).tolist()} if isinstance(value, list) else value


class _Matrix(_Numbers):
    rows: int = 3
    cols: int = 3
    data: list[float] = Field(min_length=9, max_length=9)


class _Region(BaseModel):
    x_offset: int = 0
    y_offset: int = 0
    width: int = 0
    height: int = 0


class _Calibration(BaseModel):
    model_config = ConfigDict(extra="allow")
    image_width: int
    image_height: int
    camera_matrix: _Matrix
    distortion_model: str = "plumb_bob"
    distortion_coefficients: _Numbers = _Numbers(data=[])
    camera_model: str = "pinhole"
    """Some versions of camera_calibration write this in place of distortion_model."""
    fisheye_model: bool = False
    """As OpenCV's calibration sample writes it."""
    binning_x: int = 0
    binning_y: int = 0
    roi: _Region = _Region()
    camera_name: Any = None
    rectification_matrix: Any = None
    projection_matrix: Any = None

    def refuse_unknown_lens_keys(self) -> None:
        """Files hold notes too, such as the date. Only a key that may stand for one of ours is refused."""
        has_distortion = "distortion_coefficients" in self.model_fields_set
        absent = set(type(self).model_fields) - self.model_fields_set - {"camera_name"}
        for key, value in (self.model_extra or {}).items():
            meant = difflib.get_close_matches(key.lower(), absent, n=1, cutoff=0.8)
            if meant or LENS_WORDS.search(key) or (isinstance(value, list | dict) and not has_distortion):
                advice = f"is it {meant[0]}?" if meant else "a lens has distortion_model and distortion_coefficients"
                raise PerceptionError(f"the key {key} is not known; {advice}")

    def lens_model(self) -> str:
        if self.camera_model not in ("pinhole", "fisheye", FISHEYE, *PINHOLE_MODELS):
            raise PerceptionError(f"camera_model '{self.camera_model}' is not supported: it must be pinhole or fisheye")
        model = FISHEYE if self.distortion_model == "fisheye" else self.distortion_model
        if not self.fisheye_model and self.camera_model not in ("fisheye", FISHEYE):
            return model
        if model != FISHEYE and "distortion_model" in self.model_fields_set:
            raise PerceptionError(f"it names a fisheye lens and also the distortion_model {model}: remove one")
        return FISHEYE


def read_camera(path: Path) -> Camera:
    file = validated(_Calibration, read_yaml(path), path)
    fx, _, cx, _, fy, cy, *last_row = file.camera_matrix.data
    distortion, roi = tuple(file.distortion_coefficients.data), file.roi
    try:
        if last_row != [0, 0, 1]:
            raise PerceptionError("camera_matrix must end in 0, 0, 1; MATLAB's needs transposing")
        file.refuse_unknown_lens_keys()
        sensor = Camera(file.image_width, file.image_height, fx, fy, cx, cy, distortion, file.lens_model())
        return sensor.windowed((roi.x_offset, roi.y_offset, roi.width, roi.height), (file.binning_x, file.binning_y))
    except PerceptionError as error:
        raise PerceptionError(f"{path}: {error}") from None


def write_camera(path: Path, camera: Camera) -> None:
    distortion = list(camera.distortion or (0.0,) * 5)
    file = _Calibration(
        image_width=camera.width,
        image_height=camera.height,
        camera_matrix=_Matrix(rows=3, cols=3, data=camera.matrix.ravel().tolist()),
        distortion_model=camera.distortion_model,
        distortion_coefficients=_Numbers(rows=1, cols=len(distortion), data=distortion),
    )
    path.write_text(yaml.safe_dump(file.model_dump(exclude_unset=True), sort_keys=False, default_flow_style=None))


class StereoCalibration(NamedTuple):
    color: Camera
    depth: Camera
    pose: np.ndarray
    """From the depth camera's optical frame to the colour camera's."""
    depth_shift_m: float


def read_kinect2_bridge(folder: Path) -> StereoCalibration:
    """The files of kinect2_calibration. They describe unmirrored images."""

    def read(name: str, **shapes: tuple[int, ...]) -> list[np.ndarray]:
        path = folder / f"calib_{name}.yaml"
        try:
            file = cv2.FileStorage(path.read_text("utf-8-sig"), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
            nodes = {key: file.getNode(key) for key in shapes}
            values = [np.reshape(n.real() if n.isReal() or n.isInt() else n.mat(), shapes[k]) for k, n in nodes.items()]
            if np.isfinite(np.concatenate([value.ravel() for value in values])).all():
                return values
        except FileNotFoundError:
            raise PerceptionError(f"the calibration file {path} does not exist") from None
        except (cv2.error, SystemError, ValueError, TypeError):
            pass
        raise PerceptionError(f"{path} is not a kinect2_bridge file with {' and '.join(shapes)}")

    def camera(name: str, size: tuple[int, int]) -> Camera:
        matrix, distortion = read(name, cameraMatrix=(9,), distortionCoefficients=(5,))
        return Camera(*size, *matrix[[0, 4, 2, 5]].tolist(), distortion=tuple(distortion.tolist()))  # type: ignore[misc]

    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = read("pose", rotation=(3, 3), translation=(3,))
    shift_mm = read("depth", depthShift=())[0] if (folder / "calib_depth.yaml").exists() else 0
    return StereoCalibration(
        camera("color", KINECT_COLOR_SIZE), camera("ir", KINECT_DEPTH_SIZE), pose, float(shift_mm) / 1000
    )
