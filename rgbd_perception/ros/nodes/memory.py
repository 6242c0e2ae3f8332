"""What the perception node remembers of the fruit, and the topics and the service through which an arm changes that."""

from __future__ import annotations

import functools
import uuid
from collections import deque
from collections.abc import Callable
from typing import Any

from std_msgs.msg import String
from std_srvs.srv import Trigger

from rgbd_perception.ros.nodes.fruit_map import MapProcess
from rgbd_perception.ros.nodes.restart import FailuresFile
from rgbd_perception.ros.nodes.worker import WorkerNode
from rgbd_perception.settings import PerceptionSettings
from rgbd_perception.targets.track import Tracker


class Memory:
    """Only the worker thread touches the tracker. Callbacks leave it their changes, to apply between two frames."""

    def __init__(self, node: WorkerNode[PerceptionSettings]) -> None:
        self.tracker = Tracker(prefix=f"{uuid.uuid4().hex[:8]}-")  # No id is used again after a restart.
        self._changes: deque[Callable[[], object]] = deque()
        has_map = node.settings.fixed_frame and "tomato" in node.settings.crops
        self._map = MapProcess(node, node.settings.fixed_frame) if has_map else None
        self._node = node
        self._failures = FailuresFile(node.get_fully_qualified_name(), node.settings.fixed_frame) if has_map else None
        if self._failures:
            self.tracker.inherit_failures(self._failures.read())
        self._stamp_ns, self._unpublished = 0, True
        node.create_subscription(String, "tomato_pick_failed", self._on_failure, 100)
        node.create_service(Trigger, "perception/clear_map", self._on_clear)

    def _on_failure(self, message: String) -> None:
        self._changes.append(functools.partial(self.tracker.report_failure, message.data.strip()))

    def _on_clear(self, request: Any, response: Any) -> Any:
        self._changes.append(self.tracker.clear_map)
        response.success, response.message = True, "the next frame starts from an empty map"
        return response

    def apply_changes(self) -> None:
        if not self._changes:
            return
        while self._changes:
            self._changes.popleft()()
        self._unpublished = True
        if self._failures:
            try:
                self._failures.write(self.tracker.failed_places())
            except OSError as error:
                self._node.get_logger().error(f"the counts of failed picks may not survive a crash: {error}")

    def saw_frame(self, stamp_ns: int) -> None:
        self._stamp_ns, self._unpublished = stamp_ns, True

    def publish_map_if_due(self) -> None:
        if self._map and self._unpublished and self._map.ready:
            self._map.publish(self.tracker.fruit_map(), self._stamp_ns)
            self._unpublished = False

    def close(self) -> None:
        if self._map:
            self._map.close()
        if self._failures and self._node.stopping.is_set():  # Otherwise the worker has crashed.
            self._failures.remove()
