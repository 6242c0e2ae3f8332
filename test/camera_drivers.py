"""Stand-ins for other makers' drivers. Run it, and type a driver's name to become that driver.

Topics, encodings, frames, QoS and lens models are from these sources; the calibration numbers are made up.
realsense-ros 4.56.4 and 4.58 (rs_node_setup.cpp), OrbbecSDK_ROS2 2.6 (ob_camera_node.cpp, utils.cpp), depthai-ros 2.10
(stereo.cpp, img_pub.cpp), zed-ros2-wrapper 5.4 (zed_camera_component_video_depth.cpp), Azure_Kinect_ROS_Driver's humble
branch (k4a_ros_device.cpp), gz-sensors (RgbdCameraSensor.cc) and iai_kinect2 (kinect2_bridge.cpp).
"""

import array
import select
import sys
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
import rclpy
from rclpy.qos import QoSProfile, qos_profile_system_default
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage

from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.flavour import LATCHED

SPOT = np.array([0.42, -0.22, 0.8])
"""A red spot in the optical frame, so far off centre that another lens would misplace it."""


def link(parent, child, xyz=(0, 0, 0), rpy_deg=(0, 0, 0)):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("xyz", rpy_deg, degrees=True).as_matrix(), xyz
    return pose, parent, child


TO_OPTICAL = (-90, 0, -90)


@dataclass(frozen=True)
class Driver:
    color_topic: str
    depth_topic: str
    frame_id: str
    links: list
    """From the root of the driver's TF tree down to the optical frame."""
    size: tuple = (1280, 720)
    color_encoding: str = "rgb8"
    no_depth: float = 0
    """0 goes with 16UC1, anything else with 32FC1."""
    model: str = "plumb_bob"
    d: tuple = (0,) * 5
    true_d: tuple | None = None
    """The distortion that the images have, in OpenCV's order, where it is not `d`."""
    depth_info: dict = field(default_factory=dict)
    """What the CameraInfo of depth has in place of colour's."""
    qos: QoSProfile = field(default_factory=lambda: QoSProfile(depth=10))
    depth_later_ns: int = 0
    publishes_tf: bool = True


CAMERA_LINKS = [
    link("camera_link", "camera_color_frame", (0, 0.015, 0)),
    link("camera_color_frame", "camera_color_optical_frame", rpy_deg=TO_OPTICAL),
]
D435 = Driver(
    "/camera/camera/color/image_raw",
    "/camera/camera/aligned_depth_to_color/image_raw",
    "camera_color_optical_frame",
    CAMERA_LINKS,
    qos=qos_profile_system_default,
)
D405 = replace(D435, size=(848, 480), d=(-0.055, 0.06, 0.0003, 0.0006, -0.02))
ORBBEC = Driver(
    "/camera/color/image_raw",
    "/camera/depth/image_raw",
    "camera_color_optical_frame",
    CAMERA_LINKS,
    d=(-0.06, 0.035, -0.0001, -0.0001, -0.012, 0, 0, 0),
    depth_later_ns=1_000_000,
)
DRIVERS = {
    "realsense": D435,
    "realsense_d435": D435,
    "realsense_d405": D405,
    "realsense_d405/4.56": replace(D405, color_topic="/camera/camera/color/image_rect_raw"),
    "orbbec": ORBBEC,
    "orbbec/fisheye": replace(
        ORBBEC, model="equidistant", d=(0.3, 0.1, 0, 0, 0.2, -0.05, 0, 0), true_d=(0.3, 0.1, 0.2, -0.05)
    ),
    "oak": Driver(
        "/oak/rgb/image_rect",
        "/oak/stereo/image_raw",
        "oak_rgb_camera_optical_frame",
        [
            link("oak-d-base-frame", "oak"),
            link("oak", "oak_rgb_camera_frame"),
            link("oak_rgb_camera_frame", "oak_rgb_camera_optical_frame", rpy_deg=TO_OPTICAL),
        ],
        color_encoding="bgr8",
        model="rational_polynomial",
        d=(1.26, -5.7, 0.0009, 0.0013, 28.2, 1.1, -5.6, 27.7),
        true_d=(0,) * 4,
        depth_info={"d": [0.0] * 8, "k": np.zeros(9)},  # K was empty in the driver's releases of 2024.
        depth_later_ns=6_000_000,
    ),
    "zed": Driver(
        "/zed/zed_node/rgb/color/rect/image",
        "/zed/zed_node/depth/depth_registered",
        "zed_left_camera_frame_optical",
        [
            link("zed_camera_link", "zed_camera_center", (0, 0, 0.015)),
            link("zed_camera_center", "zed_left_camera_frame", (-0.01, 0.06, 0)),
            link("zed_left_camera_frame", "zed_left_camera_frame_optical", rpy_deg=TO_OPTICAL),
        ],
        color_encoding="bgra8",
        no_depth=np.nan,
        model="rational_polynomial",
        d=(0,) * 8,
    ),
    "azure_kinect": Driver(
        "/rgb/image_raw",
        "/depth_to_rgb/image_raw",
        "rgb_camera_link",
        [
            link("camera_base", "depth_camera_link", (0, 0, 0.0018), (-96, 0, -90)),
            link("depth_camera_link", "rgb_camera_link", (0.032, 0.002, -0.004), (6, 0, 0)),
        ],
        color_encoding="bgra8",
        model="rational_polynomial",
        d=(0.46, -2.7, 0.0006, -0.0002, 1.6, 0.34, -2.5, 1.5),
        qos=QoSProfile(depth=1),
        depth_later_ns=200_000,
    ),
    "gazebo": Driver(
        "/rgbd_camera/image",
        "/rgbd_camera/depth_image",
        "camera_link",
        [link("camera_link", "unpublished", rpy_deg=TO_OPTICAL)],
        size=(640, 480),
        no_depth=np.inf,
        publishes_tf=False,
    ),
    "kinect2_bridge": Driver(
        "/kinect2/qhd/image_color_rect",
        "/kinect2/qhd/image_depth_rect",
        "kinect2_rgb_optical_frame",
        [link("kinect2_link", "kinect2_rgb_optical_frame")],
        size=(960, 540),
        color_encoding="bgr8",
        d=(0.06, -0.07, 0.001, 0.001, 0.02),
        true_d=(0,) * 4,
    ),
}


def image(pixels, encoding):
    height, width = pixels.shape[:2]
    data = array.array("B", pixels.tobytes())
    return Image(height=height, width=width, encoding=encoding, step=pixels[0].nbytes, data=data)


def messages(driver):
    """By topic, in the order in which they are sent."""
    width, height = driver.size
    k = np.array([[0.62 * width, 0, width / 2 + 6], [0, 0.62 * width, height / 2 - 5], [0, 0, 1]])
    project = cv2.fisheye.projectPoints if driver.model == "equidistant" else cv2.projectPoints
    terms = np.array(driver.true_d or driver.d, float)
    pixel = project(SPOT[None, None], np.zeros(3), np.zeros(3), k, terms)[0].ravel()
    spot = np.linalg.norm(np.indices(driver.size).T - pixel, axis=2) < 8
    rgba = np.where(spot[..., None], (255, 0, 0, 255), (0, 90, 0, 255)).astype(np.uint8)
    color = rgba[..., ["rgba".index(channel) for channel in driver.color_encoding[:-1]]]
    depth_m = np.where(spot, SPOT[2], 1.5).astype(np.float32)
    depth_m[:, :40] = driver.no_depth
    depth = image(depth_m, "32FC1") if driver.no_depth else image(np.rint(depth_m * 1000).astype(np.uint16), "16UC1")
    lens = {"width": width, "height": height, "distortion_model": driver.model, "d": list(map(float, driver.d))}
    lens |= {"k": k.ravel(), "r": np.eye(3).ravel(), "p": np.column_stack([k, np.zeros(3)]).ravel()}
    return {
        f"{driver.color_topic.rpartition('/')[0]}/camera_info": CameraInfo(**lens),
        driver.color_topic: image(color, driver.color_encoding),
        f"{driver.depth_topic.rpartition('/')[0]}/camera_info": CameraInfo(**lens | driver.depth_info),
        driver.depth_topic: depth,
    }


def publish_until_told(driver):
    node, sent = rclpy.create_node("driver"), messages(driver)
    outputs = {topic: node.create_publisher(type(message), topic, driver.qos) for topic, message in sent.items()}
    if driver.publishes_tf:
        static = TFMessage(transforms=[convert.transform(*step) for step in driver.links])
        node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(static)
    print("publishing", flush=True)
    while not select.select([sys.stdin], [], [], 0.1)[0]:
        now_ns = node.get_clock().now().nanoseconds
        for topic, message in sent.items():
            later_ns = driver.depth_later_ns if topic == driver.depth_topic else 0
            message.header = convert.header(now_ns + later_ns, driver.frame_id)
            if outputs[topic].get_subscription_count():  # Most drivers work only for subscribers.
                outputs[topic].publish(message)
    node.destroy_node()


if __name__ == "__main__":
    rclpy.init()
    while name := sys.stdin.readline().strip():
        publish_until_told(DRIVERS[name])
    rclpy.shutdown()
