"""An arm's subscriber: says where it would reach, once for each fruit. Start the harvester, then run this file."""

from contextlib import suppress

import rclpy
from rclpy.executors import ExternalShutdownException
from vision_msgs.msg import Detection3DArray

picked: set[str] = set()


def on_targets(message: Detection3DArray) -> None:
    for target in message.detections:  # Nearest first.
        if target.id not in picked:
            picked.add(target.id)
            centre, frame = target.bbox.center.position, message.header.frame_id
            print(f"reach to {centre.x:.3f} {centre.y:.3f} {centre.z:.3f} in {frame}", end=", ")
            print(f"open the gripper past {target.bbox.size.x:.3f} m", flush=True)
            return


rclpy.init()
node = rclpy.create_node("arm")
# A queue of one: after a slow move, the arm gets the newest targets and not those from before it.
node.create_subscription(Detection3DArray, "tomato_pick_targets", on_targets, 1)
with suppress(KeyboardInterrupt, ExternalShutdownException):
    rclpy.spin(node)
