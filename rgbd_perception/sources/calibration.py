"""Camera calibration files, in the formats of ROS's camera_calibration and of kinect2_bridge."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import yaml
from pydantic import BaseModel, Field

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import Camera
from rgbd_perception.yaml_files import read_model

KINECT_COLOR_SIZE, KINECT_DEPTH_SIZE = (1920, 1080), (512, 424)


class _Matrix(BaseModel):
    rows: int = 3
    cols: int = 3
    data: list[float] = Field(min_length=9, max_length=9)


class _Coefficients(BaseModel):
    rows: int = 1
    cols: int = 0
    data: list[float] = []


class _Calibration(BaseModel):
    image_width: int
    image_height: int
    camera_matrix: _Matrix
    distortion_model: str = "plumb_bob"
    distortion_coefficients: _Coefficients = _Coefficients()


def read_camera(path: Path) -> Camera:
    file = read_model(_Calibration, path)
    fx, _, cx, _, fy, cy, *last_row = file.camera_matrix.data
    if last_row != [0, 0, 1]:
        raise PerceptionError(f"{path}: camera_matrix must end in 0, 0, 1; MATLAB's needs transposing")
    distortion = tuple(file.distortion_coefficients.data)
    try:
        return Camera(file.image_width, file.image_height, fx, fy, cx, cy, distortion, file.distortion_model)
    except PerceptionError as error:
        raise PerceptionError(f"{path}: {error}") from None


def write_camera(path: Path, camera: Camera) -> None:
    distortion = list(camera.distortion or (0.0,) * 5)
    file = _Calibration(
        image_width=camera.width,
        image_height=camera.height,
        camera_matrix=_Matrix(data=camera.matrix.ravel().tolist()),
        distortion_model=camera.distortion_model,
        distortion_coefficients=_Coefficients(cols=len(distortion), data=distortion),
    )
    path.write_text(yaml.safe_dump(file.model_dump(), sort_keys=False, default_flow_style=None))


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
