"""Results as ROS messages, for rclpy and for the bag writer alike."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.messages.camera_encoding import CameraMessages
from rgbd_perception.messages.markers import canopy_boxes, result_markers
from rgbd_perception.overlay import draw_overlay
from rgbd_perception.results import (
    CANOPY_STATES,
    FRUIT_STATES,
    RICE_CLASSES,
    TOMATO_CLASSES,
    Canopy,
    FruitMap,
    Result,
    Spikes,
    Tomatoes,
)
from rgbd_perception.targets.grasp import grasp_rotations
from rgbd_perception.targets.obstacles import obstacle_points

MAP_TOPIC = "tomato_map"
RESULT_TOPICS = {
    "tomato_grasps": "vision_msgs/Detection3DArray",
    "tomato_pick_targets": "vision_msgs/Detection3DArray",
    "tomato_detections": "vision_msgs/Detection3DArray",
    "rice_canopy": "vision_msgs/Detection3DArray",
    "rice_spikes": "vision_msgs/Detection3DArray",
    "perception/obstacles": "sensor_msgs/PointCloud2",
    "perception/markers": "visualization_msgs/MarkerArray",
    "tomato_boxes": "vision_msgs/Detection2DArray",
    "rice_mask": "sensor_msgs/Image",
    "perception/clean_image": "sensor_msgs/Image",
    "perception/overlay": "sensor_msgs/Image",
}
"""The topics that have a message a frame."""


class Messages(CameraMessages):
    def result_topics(
        self, frame: RgbdFrame, result: Result, header: Any, target_frame: str
    ) -> dict[str, Callable[[], Any]]:
        """How to make each message that this frame has. What an arm waits for comes first."""
        header_3d = self.make("std_msgs/Header", stamp=header.stamp, frame_id=target_frame or header.frame_id)
        in_3d: dict[str, Any] = {
            "tomato_grasps": (self.grasps, result.grasps, header_3d),
            "tomato_pick_targets": (self.detections, result.pick_targets, header_3d),
            "tomato_detections": (self.detections, result.tomatoes, header_3d),
            "rice_canopy": (self.canopy, result.canopy, header_3d),
            "rice_spikes": (self.spikes, result.spikes, header_3d),
            # In the optical frame, since an octomap clears the space between each point and its frame's origin.
            "perception/obstacles": (partial(self.obstacles, frame), result, header),
            "perception/markers": (partial(result_markers, self.make), result, header_3d),
        }
        in_2d: dict[str, Any] = {
            "tomato_boxes": (self.boxes, result.tomatoes, header),
            "rice_mask": (self.image, result.rice_mask, header),
            "perception/clean_image": (self.image, result.clean, header),
            "perception/overlay": (partial(self.overlay, frame), result, header),
        }
        if frame.blindness:  # Only fruit that are kept from the map, close to a wrist camera, have a position then.
            kept = result.tomatoes is not None and result.tomatoes.located.any()
            in_3d = {topic: way for topic, way in in_3d.items() if kept and topic.startswith("tomato_")}
        return {topic: partial(*way) for topic, way in (in_3d | in_2d).items() if way[1] is not None}

    def _hypothesis(self, name: str, score: float) -> Any:
        result = self.make("vision_msgs/ObjectHypothesisWithPose")
        result.hypothesis.class_id, result.hypothesis.score = name, float(score)
        return result

    def _fruit_results(self, tomato_class: int, score: float, ripeness: float) -> list[Any]:
        """The class comes first; named numbers follow."""
        named = [] if np.isnan(ripeness) else [self._hypothesis("ripeness", ripeness)]
        return [self._hypothesis(TOMATO_CLASSES[tomato_class], score), *named]

    def _detection(
        self, header: Any, results: list[Any], centre: np.ndarray, size: np.ndarray, covariance: np.ndarray | float
    ) -> Any:
        """The box and the first result share one pose."""
        box = self.make("vision_msgs/BoundingBox3D", center=results[0].pose.pose)
        position = box.center.position
        position.x, position.y, position.z = centre.tolist()
        box.size.x, box.size.y, box.size.z = size.tolist()
        results[0].pose.covariance.reshape(6, 6)[:3, :3] = covariance
        return self.make("vision_msgs/Detection3D", header=header, results=results, bbox=box)

    def _fruit(self, fruit: Tomatoes | FruitMap, rows: np.ndarray, header: Any) -> Any:
        found, classes, sizes = [], fruit.classes, np.repeat(fruit.diameters_m[:, None], 3, axis=1)
        for row in rows:
            results = self._fruit_results(classes[row], fruit.scores[row], fruit.ripeness[row])
            found.append(
                self._detection(header, results, fruit.positions_m[row], sizes[row], fruit.covariances_m2[row])
            )
            found[-1].id = str(fruit.ids[row])
        return self.make("vision_msgs/Detection3DArray", header=header, detections=found)

    def detections(self, tomatoes: Tomatoes, header: Any) -> Any:
        """The fruit that have a position."""
        return self._fruit(tomatoes, np.flatnonzero(tomatoes.located), header)

    def grasps(self, tomatoes: Tomatoes, header: Any) -> Any:
        """Each pose has z along the approach, and x as near to the stem as that allows."""
        message = self._fruit(tomatoes, np.arange(len(tomatoes)), header)
        if len(tomatoes):
            quaternions = Rotation.from_matrix(grasp_rotations(tomatoes)).as_quat().tolist()
            for grasp, quaternion in zip(message.detections, quaternions, strict=True):
                turn = grasp.bbox.center.orientation
                turn.x, turn.y, turn.z, turn.w = quaternion
        return message

    def fruit_map(self, fruit: FruitMap, header: Any) -> Any:
        """The fruit that are not gone. Each one's last result names its state."""
        rows = np.flatnonzero((fruit.states != FRUIT_STATES.index("gone")) & np.isfinite(fruit.diameters_m))
        message = self._fruit(fruit, rows, header)
        for detection, state in zip(message.detections, fruit.states[rows], strict=True):
            detection.results.append(self._hypothesis(FRUIT_STATES[state], 1))
        return message

    def boxes(self, tomatoes: Tomatoes, header: Any) -> Any:
        found, classes = [], tomatoes.classes
        for row, (x1, y1, x2, y2) in enumerate(tomatoes.boxes_xyxy.tolist()):
            results = self._fruit_results(classes[row], tomatoes.scores[row], tomatoes.ripeness[row])
            found.append(
                self.make("vision_msgs/Detection2D", header=header, results=results, id=str(tomatoes.ids[row]))
            )
            box = found[-1].bbox
            box.center.position.x, box.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
            box.size_x, box.size_y = x2 - x1, y2 - y1
        return self.make("vision_msgs/Detection2DArray", header=header, detections=found)

    def spikes(self, spikes: Spikes, header: Any) -> Any:
        rows = zip(spikes.centres_m, spikes.extents_m, spikes.covariances_m2, strict=True)
        found = [self._detection(header, [self._hypothesis("spike", 1)], *row) for row in rows]
        return self.make("vision_msgs/Detection3DArray", header=header, detections=found)

    def canopy(self, canopy: Canopy, header: Any) -> Any:
        centres_m, sizes_m = canopy_boxes(canopy)
        cells = [
            self._detection(header, [self._hypothesis(CANOPY_STATES[state], cover)], centre_m, size_m, 0.0)
            for state, cover, centre_m, size_m in zip(canopy.states, canopy.covers, centres_m, sizes_m, strict=True)
        ]
        return self.make("vision_msgs/Detection3DArray", header=header, detections=cells)

    def obstacles(self, frame: RgbdFrame, result: Result, header: Any) -> Any:
        return self.point_cloud(obstacle_points(frame, result), header)

    def overlay(self, frame: RgbdFrame, result: Result, header: Any) -> Any:
        return self.image(draw_overlay(frame.color, result, frame), header)

    def label_info(self) -> Any:
        names = [self.make("vision_msgs/VisionClass", class_id=i, class_name=n) for i, n in enumerate(RICE_CLASSES)]
        return self.make("vision_msgs/LabelInfo", class_map=names)
