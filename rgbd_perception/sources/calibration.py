"""Camera calibration files, in the format of ROS's camera_calibration."""

from __future__ import annotations

from pathlib import Path

import yaml
from pydantic import BaseModel, Field

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import Camera
from rgbd_perception.yaml_files import read_model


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
    fx, _, cx, _, fy, cy, *_ = file.camera_matrix.data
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
