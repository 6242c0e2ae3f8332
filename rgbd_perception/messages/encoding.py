"""Frames and results as ROS messages, for rclpy and for the bag writer alike."""

from __future__ import annotations

import array
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from rgbd_perception.frame import Camera, RgbdFrame, to_millimetres
from rgbd_perception.overlay import MATURITY_COLORS, SPIKE_COLOR, draw_overlay
from rgbd_perception.results import RICE_CLASSES, TOMATO_CLASSES, Result, Spikes, Tomatoes
from rgbd_perception.settings import CAMERA_INFO_TOPIC, COLOR_TOPIC, DEPTH_TOPIC

ENCODINGS = {("uint8", 3): "rgb8", ("uint8", 2): "mono8", ("uint16", 2): "16UC1"}
MARKER_LIFETIME_NS = 500_000_000
SPHERE, SPHERE_LIST, DELETE_ALL = 2, 7, 3
RESULT_TOPICS = {
    "tomato_pick_targets": "vision_msgs/Detection3DArray",
    "tomato_detections": "vision_msgs/Detection3DArray",
    "rice_spikes": "vision_msgs/Detection3DArray",
    "perception/markers": "visualization_msgs/MarkerArray",
    "tomato_boxes": "vision_msgs/Detection2DArray",
    "rice_mask": "sensor_msgs/Image",
    "perception/clean_image": "sensor_msgs/Image",
    "perception/overlay": "sensor_msgs/Image",
}


class Messages:
    """`make` builds a message from its type, such as std_msgs/Header, and those fields that differ from the default."""

    def __init__(self, make: Callable[..., Any]) -> None:
        self.make = make

    def time(self, stamp_ns: int) -> Any:
        return self.make("builtin_interfaces/Time", sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9)

    def header(self, stamp_ns: int, frame_id: str) -> Any:
        return self.make("std_msgs/Header", stamp=self.time(stamp_ns), frame_id=frame_id)

    def image(self, pixels: np.ndarray, header: Any) -> Any:
        data = array.array("B")  # rclpy would check each byte of any other type in Python.
        data.frombytes(np.ascontiguousarray(pixels).data.cast("B"))
        layout = {"height": len(pixels), "width": pixels.shape[1], "step": pixels.nbytes // len(pixels)}
        encoding = ENCODINGS[pixels.dtype.name, pixels.ndim]
        return self.make("sensor_msgs/Image", header=header, encoding=encoding, data=data, **layout)

    def camera_info(self, camera: Camera, header: Any) -> Any:
        return self.make(
            "sensor_msgs/CameraInfo",
            header=header,
            height=camera.height,
            width=camera.width,
            distortion_model=camera.distortion_model,
            d=array.array("d", camera.distortion or (0.0,) * 5),
            k=camera.matrix.ravel(),
            r=np.eye(3).ravel(),
            p=np.column_stack([camera.matrix, np.zeros(3)]).ravel(),
        )

    def transform(self, pose: np.ndarray, parent: str, child: str, stamp_ns: int = 0) -> Any:
        message = self.make(
            "geometry_msgs/TransformStamped", header=self.header(stamp_ns, parent), child_frame_id=child
        )
        shift, turn = message.transform.translation, message.transform.rotation
        shift.x, shift.y, shift.z = pose[:3, 3].tolist()
        turn.x, turn.y, turn.z, turn.w = Rotation.from_matrix(pose[:3, :3]).as_quat().tolist()
        return message

    def camera_topics(self, frame: RgbdFrame) -> dict[str, Any]:
        """Colour is last, so that the rest is there when it arrives."""
        header, messages = self.header(frame.stamp_ns or 0, frame.frame_id), {}
        if frame.camera is not None:
            messages[CAMERA_INFO_TOPIC] = self.camera_info(frame.camera, header)
        if frame.depth_m is not None:
            messages[DEPTH_TOPIC] = self.image(to_millimetres(frame.depth_m), header)
        return messages | {COLOR_TOPIC: self.image(frame.color, header)}

    def result_topics(
        self, frame: RgbdFrame, result: Result, header: Any, target_frame: str
    ) -> dict[str, Callable[[], Any]]:
        """How to make each message that this frame has. What an arm waits for comes first."""
        header_3d = self.make("std_msgs/Header", stamp=header.stamp, frame_id=target_frame or header.frame_id)
        in_3d: dict[str, Any] = {
            "tomato_pick_targets": (self.detections, result.pick_targets, header_3d),
            "tomato_detections": (self.detections, result.tomatoes, header_3d),
            "rice_spikes": (self.spikes, result.spikes, header_3d),
            "perception/markers": (self.markers, result, header_3d),
        }
        in_2d: dict[str, Any] = {
            "tomato_boxes": (self.boxes, result.tomatoes, header),
            "rice_mask": (self.image, result.rice_mask, header),
            "perception/clean_image": (self.image, result.clean, header),
            "perception/overlay": (lambda r, h: self.image(draw_overlay(frame.color, r), h), result, header),
        }
        ways = in_2d if frame.blindness else in_3d | in_2d
        return {topic: partial(*way) for topic, way in ways.items() if way[1] is not None}

    def _hypothesis(self, name: str, score: float) -> Any:
        result = self.make("vision_msgs/ObjectHypothesisWithPose")
        result.hypothesis.class_id, result.hypothesis.score = name, float(score)
        return result

    def _detection(self, header: Any, result: Any, centre: np.ndarray, size: np.ndarray, covariance: np.ndarray) -> Any:
        box = self.make("vision_msgs/BoundingBox3D", center=result.pose.pose)
        position = box.center.position
        position.x, position.y, position.z = centre.tolist()
        box.size.x, box.size.y, box.size.z = size.tolist()
        result.pose.covariance.reshape(6, 6)[:3, :3] = covariance
        return self.make("vision_msgs/Detection3D", header=header, results=[result], bbox=box)

    def detections(self, tomatoes: Tomatoes, header: Any) -> Any:
        """The fruit that have a position."""
        found, classes, sizes = [], tomatoes.classes, np.repeat(tomatoes.diameters_m[:, None], 3, axis=1)
        for row in np.flatnonzero(tomatoes.located):
            result = self._hypothesis(TOMATO_CLASSES[classes[row]], tomatoes.scores[row])
            found.append(
                self._detection(header, result, tomatoes.positions_m[row], sizes[row], tomatoes.covariances_m2[row])
            )
            found[-1].id = str(tomatoes.ids[row])
        return self.make("vision_msgs/Detection3DArray", header=header, detections=found)

    def boxes(self, tomatoes: Tomatoes, header: Any) -> Any:
        found, classes = [], tomatoes.classes
        for row, (x1, y1, x2, y2) in enumerate(tomatoes.boxes_xyxy.tolist()):
            results = [self._hypothesis(TOMATO_CLASSES[classes[row]], tomatoes.scores[row])]
            found.append(
                self.make("vision_msgs/Detection2D", header=header, results=results, id=str(tomatoes.ids[row]))
            )
            box = found[-1].bbox
            box.center.position.x, box.center.position.y = (x1 + x2) / 2, (y1 + y2) / 2
            box.size_x, box.size_y = x2 - x1, y2 - y1
        return self.make("vision_msgs/Detection2DArray", header=header, detections=found)

    def spikes(self, spikes: Spikes, header: Any) -> Any:
        rows = zip(spikes.centres_m, spikes.extents_m, spikes.covariances_m2, strict=True)
        found = [self._detection(header, self._hypothesis("spike", 1), *row) for row in rows]
        return self.make("vision_msgs/Detection3DArray", header=header, detections=found)

    def label_info(self) -> Any:
        names = [self.make("vision_msgs/VisionClass", class_id=i, class_name=n) for i, n in enumerate(RICE_CLASSES)]
        return self.make("vision_msgs/LabelInfo", class_map=names)

    def markers(self, result: Result, header: Any) -> Any:
        """A ball a fruit, see-through unless it is a pick target, and a dot a spike. They fade if no more come."""
        markers = [self.make("visualization_msgs/Marker", header=header, action=DELETE_ALL)]

        def add(namespace: str, kind: int, size_m: float, color: tuple[int, ...], alpha: float) -> Any:
            marker = self.make("visualization_msgs/Marker", header=header, ns=namespace, id=len(markers), type=kind)
            marker.color.r, marker.color.g, marker.color.b, marker.color.a = *(level / 255 for level in color), alpha
            marker.scale.x = marker.scale.y = marker.scale.z = size_m
            marker.lifetime.nanosec = MARKER_LIFETIME_NS
            markers.append(marker)
            return marker

        if result.tomatoes is not None and result.pick_targets is not None:
            tomatoes, picks = result.tomatoes[result.tomatoes.located], set(result.pick_targets.ids)
            for row, maturity in enumerate(tomatoes.maturities):
                alpha = 1.0 if tomatoes.ids[row] in picks else 0.4
                ball = add("tomatoes", SPHERE, float(tomatoes.diameters_m[row]), MATURITY_COLORS[maturity], alpha)
                ball.pose.position.x, ball.pose.position.y, ball.pose.position.z = tomatoes.positions_m[row].tolist()
        if result.spikes:
            points = [self.make("geometry_msgs/Point", x=x, y=y, z=z) for x, y, z in result.spikes.centres_m.tolist()]
            add("spikes", SPHERE_LIST, 0.02, SPIKE_COLOR, 1.0).points = points
        return self.make("visualization_msgs/MarkerArray", markers=markers)
