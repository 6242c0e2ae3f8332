"""Every setting and its default. ROS parameters, launch arguments and command options all come from here."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

CROPS = ("tomato", "rice")
ENGINES = sorted(path.stem for path in (Path(__file__).parent / "engines/backends").glob("[!_]*.py"))
COLOR_TOPIC = "camera/color/image_raw"
DEPTH_TOPIC = "camera/aligned_depth_to_color/image_raw"
CAMERA_INFO_TOPIC = "camera/color/camera_info"
COMPRESSED_COLOR, COMPRESSED_DEPTH = "/compressed", "/compressedDepth"
"""What image_transport appends to an image topic's name."""
PROCESSED_TOPIC = "perception/processed"
BODY_FRAME = "camera_link"
WEIGHTS_SETTINGS = {"hrgan": "hrgan_weights", "convnext_cmffm": "segmenter_weights", "rd_ssd": "detector_weights"}


def _known_crops(text: str) -> str:
    names = [name.strip() for name in text.split(",")]
    if not set(names) <= set(CROPS):
        raise ValueError(f"must be tomato, rice or tomato,rice, not '{text}'")
    return ",".join(names)


def _six_numbers(text: str) -> str:
    if [math.isfinite(float(word)) for word in text.split()] != 6 * [True]:
        raise ValueError("must be six numbers: x y z roll pitch yaw")
    return text


def _box(text: str) -> str:
    numbers = [float(word) for word in text.split()]
    if numbers and (
        len(numbers) != 6 or not all(low < high for low, high in zip(numbers[:3], numbers[3:], strict=True))
    ):
        raise ValueError("must be six numbers, the low corner and then the high one: x0 y0 z0 x1 y1 z1")
    return text


def _none_if_empty(value: object) -> object:
    """A launch argument is text, and `ros2 launch` refuses an empty one."""
    return None if isinstance(value, str) and value.lower() in ("", "none") else value


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class PipelineSettings(Settings):
    crops: Annotated[str, AfterValidator(_known_crops)] = Field(
        ",".join(CROPS), description="What to look for: tomato, rice or both."
    )
    engine: Literal[("auto", *ENGINES)] = Field(  # type: ignore[valid-type]
        "auto", description="auto takes the first that works of tensorrt, cuda, openvino, openvino_fp32 and torch."
    )
    min_score: float = Field(0.5, ge=0.001, le=1, description="The least confidence at which a tomato is reported.")
    highlight_removal: bool = Field(True, description="Run HRGAN before the other networks.")
    hrgan_weights: str = Field("", description="A checkpoint to use in place of the shipped highlight remover.")
    segmenter_weights: str = Field("", description="A checkpoint to use in place of the shipped rice segmenter.")
    detector_weights: str = Field(
        "", description="A checkpoint to use in place of the shipped tomato detector, or permissive."
    )
    reach: float = Field(1.2, gt=0, description="Pick targets lie within this many metres of reach_frame.")
    pick_maturity: Literal["immature", "semi_mature", "mature"] = Field(
        "mature", description="The least ripe class that is offered for picking."
    )
    min_ripeness: Annotated[float | None, BeforeValidator(_none_if_empty)] = Field(
        None, ge=0, le=1, description="The least ripeness that is offered, from 0 to 1. It replaces pick_maturity."
    )
    fixed_frame: str = Field(
        "", description="A frame in which the plants stand still, such as odom. It turns on the map and the TF checks."
    )
    reach_frame: str = Field(
        "",
        description="The frame that reach and workspace are measured in. Empty means target_frame or, with a "
        "fixed_frame, mount_frame or else the camera.",
    )
    workspace: Annotated[str, AfterValidator(_box)] = Field(
        "", description="A box in reach_frame, outside which nothing is offered: x0 y0 z0 x1 y1 z1 in metres."
    )
    gripper_margin: float = Field(
        0.015, ge=0, le=0.2, description="The room, in metres, that a gripper needs on each side of a fruit."
    )
    max_attempts: int = Field(2, ge=1, description="After this many reported failures a fruit is no longer offered.")
    canopy_cell: float = Field(0.25, ge=0.05, le=2, description="The side of a cell of the rice canopy, in metres.")
    detail: float = Field(
        1.0,
        ge=0.5,
        le=3,
        description="Enlarges the detector's input: 2 finds fruit half as wide, in four times the time.",
    )


class TopicSettings(Settings):
    color_topic: str = Field("", description="The colour topic of source:=topics or of a bag.")
    depth_topic: str = Field("", description="The depth topic that goes with it.")
    camera_info_topic: str = Field("", description="The colour camera's CameraInfo topic.")


class PerceptionSettings(PipelineSettings, TopicSettings):
    target_frame: str = Field(
        "", description="The frame of 3D results. Empty means fixed_frame, or else the colour optical frame."
    )
    max_age: float = Field(0.5, gt=0, description="A frame older than this many seconds gives no pick targets.")
    frame_axes: Literal["auto", "optical", "body"] = Field(
        "auto",
        description="For images whose frame is not named optical: the camera looks along z (optical), or along x "
        "(body, as in Gazebo). auto asks TF.",
    )

    @model_validator(mode="before")
    @classmethod
    def _target_frame_defaults_to_fixed_frame(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and values.get("fixed_frame") and not values.get("target_frame"):
            return {**values, "target_frame": values["fixed_frame"]}
        return values


class MountSettings(Settings):
    mount_frame: str = Field("", description="The robot's frame that the camera is fixed to, if this should say so.")
    mount_pose: Annotated[str, AfterValidator(_six_numbers)] = Field(
        "0 0 0 0 0 0", description="camera_frame in mount_frame: x y z in metres, then roll pitch yaw in radians."
    )
    camera_frame: str = Field("", description="The root of the camera's TF tree. Empty means camera_link.")

    def body_frame(self, namespace: str) -> str:
        """The frame that mount_pose places."""
        return self.camera_frame or BODY_FRAME


class PerceptionNodeSettings(PerceptionSettings, MountSettings):
    """The node knows the mount only to notice when another publisher contradicts it."""

    start_paused: bool = Field(False, description="Publish nothing until perception/enable is called.")


class CameraSettings(MountSettings):
    resolution: Literal["960x540", "1920x1080"] = Field("960x540", description="The size of the camera's images.")
    frame_prefix: str | None = Field(
        None, description="Put before the Kinect's or simulator's frames. By default the namespace; / means no prefix."
    )

    def prefixed(self, frame: str, namespace: str) -> str:
        """camera_link in the namespace /left is left/camera_link. A frame's name never begins with a slash."""
        prefix = f"{namespace}/" if self.frame_prefix is None else self.frame_prefix
        return prefix.lstrip("/") + frame

    def body_frame(self, namespace: str) -> str:
        return self.camera_frame or self.prefixed(BODY_FRAME, namespace)

    @property
    def size(self) -> tuple[int, int]:
        width, height = self.resolution.split("x")
        return int(width), int(height)


class KinectSettings(CameraSettings):
    serial: str = Field("", description="Which Kinect to open. Empty means the first.")
    calibration: str = Field("", description="A kinect2_bridge calibration folder, in place of the factory's.")


class SimulatorSettings(CameraSettings):
    scene: Literal["tomato", "rice"] = Field("tomato", description="What source:=sim shows.")
    seed: int = Field(1003, ge=0, description="Which scene of that kind.")
    pan: bool = Field(True, description="The simulated camera pans. With a fixed_frame it holds still, as its TF says.")


class ReplaySettings(TopicSettings, MountSettings):
    source: str = Field("kinect", description="kinect, sim, topics, or the path of a bag, folder or video.")
    loop: bool = Field(False, description="Replay again and again.")
    rate: float = Field(1.0, gt=0, description="Replay speed, where 1 is as recorded.")
    lockstep: bool = Field(True, description="Replay waits for each frame's result, so that none is dropped.")


class LaunchSettings(PerceptionNodeSettings, KinectSettings, SimulatorSettings, ReplaySettings):
    camera: str = Field("", description="Another maker's camera, by the name of its file in config/cameras.")
    perception: bool = Field(True, description="false starts the camera alone, for perception on another computer.")
    compressed: bool = Field(False, description="With source:=topics, subscribe to the images' compressed topics.")
    namespace: str = Field("", description="A namespace for the nodes and their topics.")
    params_file: str = Field("", description="A ROS parameter file. Launch arguments win over it.")
    use_sim_time: bool = Field(False, description="Take the time from /clock. A replayed source always does.")
    rviz: bool = Field(False, description="Also start RViz with a ready view.")
