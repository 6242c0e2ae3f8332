"""An arm's whole cycle: choose a fruit, go to it, look again, grip, and report a failure.

Start the harvester, then run this file in its namespace. Its `Arm` only prints, so every pick fails, and each fruit is
given up after max_attempts. Put your own motion in its place. A camera on the wrist needs fixed_frame, and a replay
needs `--ros-args -p use_sim_time:=true` here.

| tomato_pick_targets | The fruit that may be picked. Never move to any other                            |
| tomato_grasps       | Those of them that have a free way in, best first, each with the gripper's pose  |
| tomato_detections   | Every located fruit, green and hidden ones too. For counting, never for choosing |
"""

from __future__ import annotations

import functools
import time
from contextlib import suppress

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from rclpy.time import Time
from scipy.spatial.transform import Rotation
from std_msgs.msg import String
from vision_msgs.msg import Detection3D, Detection3DArray

STAND_OFF_M = 0.15
"""How far before the fruit's centre the straight way in begins."""
MOST_LINE_UPS, LINED_UP_RAD = 3, np.radians(6)
PATIENCE_S = 5.0


class Arm:
    """Each method returns when the arm is at rest again."""

    def move(self, verb: str, position: np.ndarray, orientation: Rotation, frame: str) -> None:
        x, y, z = position
        roll, pitch, yaw = orientation.as_euler("xyz")
        print(f"{verb} to {x:.3f} {y:.3f} {z:.3f} in {frame}, turned by {roll:.2f} {pitch:.2f} {yaw:.2f}", flush=True)

    def grip(self, diameter_m: float) -> None:
        print(f"close the gripper on {diameter_m:.3f} m", flush=True)


def centre_of(fruit: Detection3D) -> np.ndarray:
    centre = fruit.bbox.center.position
    return np.array([centre.x, centre.y, centre.z])


def orientation_of(grasp: Detection3D) -> Rotation:
    turn = grasp.bbox.center.orientation
    return Rotation.from_quat([turn.x, turn.y, turn.z, turn.w])


def way_in(grasp: Detection3D) -> np.ndarray:
    """The pose's z points into the fruit."""
    return orientation_of(grasp).apply([0, 0, 1])


class Picker(Node):
    def __init__(self) -> None:
        super().__init__("arm")
        self._arm = Arm()
        self._newest: dict[str, Detection3DArray] = {}
        for topic in ("tomato_pick_targets", "tomato_grasps", "tomato_detections"):
            self.create_subscription(Detection3DArray, topic, functools.partial(self._keep, topic), 1)
        self._failures = self.create_publisher(String, "tomato_pick_failed", 10)

    def _keep(self, topic: str, message: Detection3DArray) -> None:
        self._newest[topic] = message

    def look(self, topic: str) -> dict[str, Detection3D]:
        """The fruit by id, from an image that is taken after this call. Empty if perception is paused or blind."""
        now, deadline = self.get_clock().now(), time.monotonic() + PATIENCE_S
        while topic not in self._newest or Time.from_msg(self._newest[topic].header.stamp) <= now:
            if time.monotonic() > deadline:
                print(f"nothing fresh comes on {topic}: /diagnostics says why", flush=True)
                return {}
            rclpy.spin_once(self, timeout_sec=0.1)
        return {fruit.id: fruit for fruit in self._newest[topic].detections}

    def pick(self, grasp: Detection3D) -> bool:
        for _ in range(MOST_LINE_UPS):
            orientation, frame = orientation_of(grasp), grasp.header.frame_id
            outside = centre_of(grasp) - STAND_OFF_M * way_in(grasp)
            self._arm.move("approach", outside, orientation, frame)
            # From here a wrist camera sees the whole way in. The fruit may also have swung, or look less ripe.
            before, grasp = grasp, self.look("tomato_grasps").get(grasp.id)
            if grasp is None:
                return False
            if way_in(grasp) @ way_in(before) > np.cos(LINED_UP_RAD):
                break

        self._arm.move("reach", centre_of(grasp), orientation, frame)
        self._arm.grip(grasp.bbox.size.x)
        self._arm.move("withdraw", outside, orientation, frame)
        return grasp.id not in self.look("tomato_detections")  # Ask the gripper too, if it can tell.

    def harvest(self) -> None:
        idle = False
        while True:
            best = next(iter(self.look("tomato_grasps").values()), None)
            if best is None and not idle:
                blocked = len(self.look("tomato_pick_targets"))
                print(f"{blocked} pick targets, and none with a free way in: a real robot drives on", flush=True)
            idle = best is None
            if best is None:
                continue
            if self.pick(best):
                print(f"picked {best.id}", flush=True)  # A success needs no report: the fruit is seen to be gone.
            else:
                print(f"failed at {best.id}", flush=True)
                self._failures.publish(String(data=best.id))


rclpy.init()
with suppress(KeyboardInterrupt, ExternalShutdownException):
    Picker().harvest()
