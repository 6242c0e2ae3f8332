"""From arrays and results to ROS messages."""

from __future__ import annotations

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Quaternion, Transform, TransformStamped, Vector3
from sensor_msgs.msg import Image
from std_msgs.msg import ColorRGBA, Header
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    Detection3D,
    Detection3DArray,
    LabelInfo,
    ObjectHypothesisWithPose,
    VisionClass,
)
from visualization_msgs.msg import Marker, MarkerArray

from rgbd_perception.report.overlay import MATURITY_COLORS
from rgbd_perception.results import RICE_CLASSES, TOMATO_CLASSES, Result, Spikes, Tomatoes
from rgbd_perception.sources.messages import image_fields, pose_fields

MARKER_LIFETIME_NS = 500_000_000


def to_time(stamp_ns: int) -> Time:
    return Time(sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9)


def to_image(pixels: np.ndarray, header: Header) -> Image:
    message = Image(header=header, **image_fields(pixels))
    message.data.frombytes(np.ascontiguousarray(pixels).data.cast("B"))  # Assigning would check each byte in Python.
    return message


def to_transform(pose: np.ndarray, parent: str, child: str, stamp_ns: int = 0) -> TransformStamped:
    translation, rotation = pose_fields(pose)
    return TransformStamped(
        header=Header(stamp=to_time(stamp_ns), frame_id=parent),
        child_frame_id=child,
        transform=Transform(translation=Vector3(**translation), rotation=Quaternion(**rotation)),
    )


def _hypothesis(name: str, score: float) -> ObjectHypothesisWithPose:
    result = ObjectHypothesisWithPose()
    result.hypothesis.class_id, result.hypothesis.score = name, float(score)
    return result


def _detection_3d(
    header: Header, result: ObjectHypothesisWithPose, centre: np.ndarray, size: np.ndarray, covariance: np.ndarray
) -> Detection3D:
    detection = Detection3D(header=header, results=[result])
    position, extent = result.pose.pose.position, detection.bbox.size
    position.x, position.y, position.z = centre.tolist()
    extent.x, extent.y, extent.z = size.tolist()
    result.pose.covariance.reshape(6, 6)[:3, :3] = covariance
    detection.bbox.center = result.pose.pose
    return detection


def to_detections(tomatoes: Tomatoes, header: Header) -> Detection3DArray:
    """The fruit that have a position."""
    message, classes = Detection3DArray(header=header), tomatoes.classes
    for row in np.flatnonzero(tomatoes.located):
        result = _hypothesis(TOMATO_CLASSES[classes[row]], tomatoes.scores[row])
        size = np.full(3, tomatoes.diameters_m[row])
        detection = _detection_3d(header, result, tomatoes.positions_m[row], size, tomatoes.covariances_m2[row])
        detection.id = str(tomatoes.ids[row])
        message.detections.append(detection)
    return message


def to_boxes(tomatoes: Tomatoes, header: Header) -> Detection2DArray:
    message, classes = Detection2DArray(header=header), tomatoes.classes
    for row, (x1, y1, x2, y2) in enumerate(tomatoes.boxes_xyxy.tolist()):
        result = _hypothesis(TOMATO_CLASSES[classes[row]], tomatoes.scores[row])
        detection = Detection2D(header=header, results=[result], id=str(tomatoes.ids[row]))
        box = detection.bbox
        box.center.position.x, box.center.position.y, box.size_x, box.size_y = (
            (x1 + x2) / 2,
            (y1 + y2) / 2,
            x2 - x1,
            y2 - y1,
        )
        message.detections.append(detection)
    return message


def to_spikes(spikes: Spikes, header: Header) -> Detection3DArray:
    rows = zip(spikes.centres_m, spikes.extents_m, spikes.covariances_m2, strict=True)
    return Detection3DArray(
        header=header, detections=[_detection_3d(header, _hypothesis("spike", 1), *row) for row in rows]
    )


def to_label_info() -> LabelInfo:
    return LabelInfo(
        class_map=[VisionClass(class_id=index, class_name=name) for index, name in enumerate(RICE_CLASSES)]
    )


def to_markers(result: Result, header: Header) -> MarkerArray:
    """A ball a fruit, see-through unless it is a pick target, and a dot a spike. They fade if no more come."""
    markers = [Marker(header=header, action=Marker.DELETEALL)]

    def add(namespace: str, kind: int, size_m: float, color: ColorRGBA) -> Marker:
        marker = Marker(header=header, ns=namespace, id=len(markers), type=kind, color=color)
        marker.scale.x = marker.scale.y = marker.scale.z = size_m
        marker.lifetime.nanosec = MARKER_LIFETIME_NS
        markers.append(marker)
        return marker

    if result.tomatoes is not None and result.pick_targets is not None:
        tomatoes = result.tomatoes[result.tomatoes.located]
        for row, maturity in enumerate(tomatoes.maturities):
            red, green, blue = (level / 255 for level in MATURITY_COLORS[maturity])
            color = ColorRGBA(r=red, g=green, b=blue, a=1.0 if tomatoes.ids[row] in result.pick_targets.ids else 0.4)
            position = add("tomatoes", Marker.SPHERE, float(tomatoes.diameters_m[row]), color).pose.position
            position.x, position.y, position.z = tomatoes.positions_m[row].tolist()
    if result.spikes:
        dots = add("spikes", Marker.SPHERE_LIST, 0.02, ColorRGBA(r=1.0, g=0.24, b=0.78, a=1.0))
        dots.points = [Point(x=x, y=y, z=z) for x, y, z in result.spikes.centres_m.tolist()]
    return MarkerArray(markers=markers)
