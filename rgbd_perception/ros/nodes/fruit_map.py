"""Publishes /tomato_map from a process of its own.

rclpy takes seconds over a message of 50,000 fruit, and holds the GIL meanwhile. So the perception node only hands over
the map's arrays, and only when the last ones have been dealt with.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from rclpy.node import Node
from vision_msgs.msg import Detection3DArray

from rgbd_perception.messages.encoding import MAP_TOPIC
from rgbd_perception.results import FruitMap
from rgbd_perception.ros.convert import convert
from rgbd_perception.ros.flavour import LATCHED
from rgbd_perception.ros.nodes.worker import WorkerNode
from rgbd_perception.settings import Settings

LEAST_REST_S = 0.25
REST_PER_WORK = 4
"""A large map is published less often, so that it takes at most a fifth of one core."""
LOWEST_PRIORITY = 19
STOP_WITHIN_S = 2.0


class MapNode(WorkerNode[Settings]):
    """Its standard input is the connection to the perception node, and it ends when that closes."""

    def __init__(self) -> None:
        super().__init__("fruit_map", Settings)
        self._publisher = self.create_publisher(Detection3DArray, MAP_TOPIC, LATCHED)

    def work(self) -> None:
        os.nice(LOWEST_PRIORITY)  # On Linux, of this thread alone.
        with suppress(EOFError, ConnectionError), Connection(os.dup(sys.stdin.fileno())) as perception:
            while True:
                fruit, stamp_ns, frame = perception.recv()
                start_s = time.thread_time()
                self._publisher.publish(convert.fruit_map(fruit, convert.header(stamp_ns, frame)))
                if self.stopping.wait(max(LEAST_REST_S, REST_PER_WORK * (time.thread_time() - start_s))):
                    return
                perception.send("ready")


class MapProcess:
    """The perception node's end."""

    def __init__(self, node: Node, fixed_frame: str) -> None:
        self._fixed_frame = fixed_frame
        self._command = [sys.executable, "-m", "rgbd_perception.ros.launching.main", "map_node", "--ros-args"]
        self._command += ["-r", f"__ns:={node.get_namespace()}"]
        self._command += ["-r", f"{MAP_TOPIC}:={node.resolve_topic_name(MAP_TOPIC)}"]
        self._sender = ThreadPoolExecutor(1)
        self._sending: Future[None] | None = None
        self._start()

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(self._command, stdin=theirs.fileno())

    @property
    def ready(self) -> bool:
        return self._sending is None or self._sending.done()

    def publish(self, fruit: FruitMap, stamp_ns: int) -> None:
        """Returns at once."""
        self._sending = self._sender.submit(self._send, fruit, stamp_ns)

    def _send(self, fruit: FruitMap, stamp_ns: int) -> None:
        if self._process.poll() is not None:  # The map itself is safe here.
            self._start()
        with suppress(EOFError, ConnectionError):
            self._connection.send((fruit, stamp_ns, self._fixed_frame))
            self._connection.recv()

    def close(self) -> None:
        self._process.terminate()
        self._sender.submit(self._connection.close)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(STOP_WITHIN_S)
        self._process.kill()
        self._process.wait()
