"""The nodes' entry points. Each prepares the environment before anything imports rclpy."""

from __future__ import annotations

import functools
import importlib
import logging
import sys
from contextlib import suppress

from rgbd_perception.errors import PerceptionError
from rgbd_perception.processes import interrupt_once
from rgbd_perception.ros.launching.environment import prepare


def _run(executable: str) -> None:
    interrupt_once()
    logging.basicConfig(format=f"[%(levelname)s] [{executable}]: %(message)s")
    with suppress(KeyboardInterrupt):
        try:
            prepare()
            module = importlib.import_module(f"rgbd_perception.ros.nodes.{executable.removesuffix('_node')}")
            getattr(module, executable.title().replace("_", "")).main()
        except PerceptionError as error:
            logging.error("%s", error)
            sys.exit(2)


perception_node, kinect_node, sim_node, replay_node, mount_node = (
    functools.partial(_run, f"{name}_node") for name in ("perception", "kinect", "sim", "replay", "mount")
)

if __name__ == "__main__":
    _run(sys.argv.pop(1))
