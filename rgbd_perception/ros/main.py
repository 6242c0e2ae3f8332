"""The nodes' entry points. Each prepares the environment before anything imports rclpy."""

from __future__ import annotations

import functools
import importlib
import logging
import signal
import sys
from contextlib import suppress

from rgbd_perception.errors import PerceptionError
from rgbd_perception.ros.environment import prepare


def interrupt_once() -> None:
    """SIGINT and SIGTERM both raise KeyboardInterrupt, and a second signal does not break into the clean-up."""

    def interrupt(*_: object) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)


def _run(executable: str) -> None:
    interrupt_once()
    logging.basicConfig(format=f"[%(levelname)s] [{executable}]: %(message)s")
    with suppress(KeyboardInterrupt):
        try:
            prepare()
            module = importlib.import_module(f"rgbd_perception.ros.{executable}")
            getattr(module, executable.title().replace("_", "")).main()
        except PerceptionError as error:
            logging.error("%s", error)
            sys.exit(2)


perception_node, kinect_node, sim_node, replay_node, mount_node = (
    functools.partial(_run, f"{name}_node") for name in ("perception", "kinect", "sim", "replay", "mount")
)

if __name__ == "__main__":
    _run(sys.argv.pop(1))
