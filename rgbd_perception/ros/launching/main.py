"""The nodes' entry points. Each imports its node late, because the environment must be ready before rclpy loads."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rgbd_perception.errors import PerceptionError
from rgbd_perception.processes import FINISHED, REFUSED, interrupt_once
from rgbd_perception.ros.launching.environment import prepare


@contextmanager
def _process(executable: str) -> Iterator[None]:
    """An interrupt ends the process quietly, and a user's mistake with one line."""
    interrupt_once()
    logging.basicConfig(format=f"[%(levelname)s] [{executable}]: %(message)s")
    try:
        prepare()
        yield
    except KeyboardInterrupt:
        sys.exit(FINISHED)
    except PerceptionError as error:
        logging.error("%s", error)
        sys.exit(REFUSED)


def perception_node() -> None:
    with _process("perception_node"):
        from rgbd_perception.ros.nodes.perception import PerceptionNode

        PerceptionNode.main()


def kinect_node() -> None:
    with _process("kinect_node"):
        from rgbd_perception.ros.nodes.kinect import KinectNode

        KinectNode.main()


def sim_node() -> None:
    with _process("sim_node"):
        from rgbd_perception.ros.nodes.sim import SimNode

        SimNode.main()


def replay_node() -> None:
    with _process("replay_node"):
        from rgbd_perception.ros.nodes.replay import ReplayNode

        ReplayNode.main()


def mount_node() -> None:
    with _process("mount_node"):
        from rgbd_perception.ros.nodes.mount import MountNode

        MountNode.main()


def map_node() -> None:
    """Started by the perception node, never by a user."""
    with _process("map_node"):
        from rgbd_perception.ros.nodes.fruit_map import MapNode

        MapNode.main()


if __name__ == "__main__":
    NODES = (perception_node, kinect_node, sim_node, replay_node, mount_node, map_node)
    {node.__name__: node for node in NODES}[sys.argv.pop(1)]()
