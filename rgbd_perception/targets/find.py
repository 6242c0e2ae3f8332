"""From one frame's boxes to what the arm gets: locate, track, choose, and find a way in.

All steps work in the optical frame. The last one moves the answer to the frame that results are wanted in.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import Result, Tomatoes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.targets.geometry import lengths, moved, sight_frames
from rgbd_perception.targets.grasp import find_approaches, picking_order
from rgbd_perception.targets.locate import depth_unit_fault, locate
from rgbd_perception.targets.one_box import one_box_a_fruit
from rgbd_perception.targets.pick import why_not
from rgbd_perception.targets.track import Tracker


def find_targets(boxes: Tomatoes, frame: RgbdFrame, tracker: Tracker | None, settings: PipelineSettings) -> Result:
    """A result with `tomatoes`, `pick_targets`, `grasps` and `fault`. `boxes` is as the detector gives them."""
    seen = _with_stems_turned(boxes, frame)
    seen = seen if frame.blindness else locate(seen, frame)
    seen = one_box_a_fruit(seen, frame, partial(tracker.foresee, frame, settings) if tracker else None)
    tomatoes = tracker.update(seen, frame, settings) if tracker else seen
    fault = (tracker.fault if tracker else None) or (None if frame.blindness else depth_unit_fault(tomatoes, frame))

    from_arm_m = _in_reach_frame(tomatoes.positions_m, frame, settings)
    reasons = why_not(tomatoes, seen, from_arm_m, settings, fault is not None)
    offered = reasons == ""
    approaches = np.where(offered[:, None], tomatoes.approaches, np.nan)
    if tracker and (wanted := offered & np.isnan(approaches[:, 0])).any() and not frame.blindness:
        approaches[wanted] = tracker.approaches(
            wanted, lambda earlier: find_approaches(tomatoes[wanted], frame, settings.gripper_margin, earlier)
        )
    tomatoes = transformed(tomatoes.with_columns(why_not=reasons, offered=offered, approaches=approaches), frame.pose)
    if frame.blindness and not tomatoes.located.any():
        return Result(tomatoes, fault=fault)

    rows = offered.nonzero()[0]
    targets = tomatoes[rows[lengths(from_arm_m[rows]).argsort()]]
    order = picking_order(targets, tomatoes)
    return Result(tomatoes, targets, grasps=targets[order[np.isfinite(targets.approaches[order, 0])]], fault=fault)


def transformed(tomatoes: Tomatoes, pose: np.ndarray | None) -> Tomatoes:
    if pose is None:
        return tomatoes
    rotation = pose[:3, :3]
    return tomatoes.with_columns(
        positions_m=moved(tomatoes.positions_m, pose),
        covariances_m2=rotation @ tomatoes.covariances_m2 @ rotation.T,
        stems=tomatoes.stems @ rotation.T,
        approaches=tomatoes.approaches @ rotation.T,
    )


def _with_stems_turned(boxes: Tomatoes, frame: RgbdFrame) -> Tomatoes:
    """The detector sees a stem as if the camera looked straight at its fruit. Without a calibration, that stands."""
    if frame.camera is None or np.isnan(boxes.stems).all():
        return boxes
    rays = frame.camera.rays((boxes.boxes_xyxy[:, :2] + boxes.boxes_xyxy[:, 2:]) / 2 - 0.5)
    return boxes.with_columns(stems=(sight_frames(rays.astype(float)) @ boxes.stems[..., None])[..., 0])


def _in_reach_frame(positions_m: np.ndarray, frame: RgbdFrame, settings: PipelineSettings) -> np.ndarray:
    """Without a `reach_frame`, it is the camera's if there is a fixed frame, and else that of the results."""
    pose = frame.pose if frame.reach_pose is None and not settings.fixed_frame else frame.reach_pose
    return positions_m if pose is None else moved(positions_m, pose)
