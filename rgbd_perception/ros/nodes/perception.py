"""Runs the pipeline on the newest frame, publishes the results, and says why when it cannot."""

from __future__ import annotations

import time
import uuid
from dataclasses import replace
from typing import Any

import numpy as np
from rclpy.parameter import Parameter
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from rgbd_perception.errors import PerceptionError
from rgbd_perception.messages.decoding import stamp_ns
from rgbd_perception.pipeline import Pipeline
from rgbd_perception.ros import flavour
from rgbd_perception.ros.nodes.frames import Frames
from rgbd_perception.ros.nodes.inputs import Inputs
from rgbd_perception.ros.nodes.mount import MountWatch
from rgbd_perception.ros.nodes.outputs import Outputs
from rgbd_perception.ros.nodes.restart import Orders, OrdersFile
from rgbd_perception.ros.nodes.worker import WorkerNode
from rgbd_perception.settings import PROCESSED_TOPIC, PerceptionNodeSettings
from rgbd_perception.targets.track import Tracker

QUIET_START_S = 3.0
STUCK_S = 1.5
HOPELESS_ERRORS = 30
"""After this many unforeseen errors in a row, as from a lost GPU, the node dies so that it is restarted."""
CHANGEABLE = (
    "min_score",
    "reach",
    "workspace",
    "pick_maturity",
    "min_ripeness",
    "gripper_margin",
    "max_attempts",
    "max_age",
)


class PerceptionNode(WorkerNode[PerceptionNodeSettings]):
    def __init__(self) -> None:
        super().__init__("perception", PerceptionNodeSettings, CHANGEABLE)
        self._enabled = not self.settings.start_paused
        self._orders = OrdersFile(self.get_fully_qualified_name(), self.settings)
        if orders := self._orders.read():
            self._restore(orders)
        self._mount = MountWatch(self)
        self._pipeline = Pipeline(self.settings, build_apart=self.stopping)
        self._tracker = Tracker(prefix=f"{uuid.uuid4().hex[:8]}-")  # No id is used again after a restart.
        self._inputs, self._outputs = Inputs(self), Outputs(self)
        self._frames = Frames(self, self._inputs)
        self._processed = self.create_publisher(Header, PROCESSED_TOPIC, 10)
        self.create_service(SetBool, "perception/enable", self._enable)
        self._fault: str | None = None
        self._depth_coverage = 0.0
        self._latencies_s: list[float] = []
        self._ready_at = self._reported_at = time.monotonic()
        self._busy_since: float | None = None
        self._errors_in_a_row = 0
        self.every(1.0, self._report)

    def _restore(self, orders: Orders) -> None:
        """With start_paused, a restarted node waits again even if it had been enabled."""
        self._enabled = self._enabled and not orders.paused
        changed = {name: value for name, value in orders.settings if value != getattr(self.settings, name)}
        self.set_parameters_atomically(
            [Parameter(name, value="" if value is None else value) for name, value in changed.items()]
        )
        kept = ["running" if self._enabled else "paused", *(f"{name}={value}" for name, value in changed.items())]
        self.get_logger().warning(f"the last run crashed, and this one goes on as it was left: {', '.join(kept)}")

    def settings_changed(self) -> None:
        try:
            self._orders.write(Orders(paused=not self._enabled, settings=self.settings))
        except OSError as error:
            self.get_logger().error(f"the change is in force, but may not survive a crash: {error}")

    def _enable(self, request: Any, response: Any) -> Any:
        self._enabled = request.data
        self.settings_changed()
        response.success, response.message = True, "running" if request.data else "paused"
        return response

    def work(self) -> None:
        self._pipeline.warm_up()
        self.get_logger().info(f"ready on {self._pipeline.engine}; pairing, decoding and TF: {flavour.describe()}")
        self._inputs.ready, self._ready_at = True, time.monotonic()
        while not self.stopping.is_set():
            if pair := self._inputs.take(timeout_s=0.1):
                if self._enabled:
                    self._busy_since = time.monotonic()
                    self._fault, self._busy_since = self._survive(*pair), None
                self._processed.publish(pair[0].header)
        self._orders.remove()

    def _survive(self, color: Any, depth: Any) -> str | None:
        try:
            fault = self._perceive(color, depth)
        except PerceptionError as error:
            return f"a frame was skipped: {error}"
        except Exception as error:
            self._errors_in_a_row += 1
            if self._errors_in_a_row >= HOPELESS_ERRORS:
                raise
            return f"a frame was skipped: {error!r}"
        self._errors_in_a_row = 0
        return fault

    def _perceive(self, color: Any, depth: Any) -> str | None:
        """Publishes one frame's results. Returns what is wrong, if anything is."""
        settings = self._pipeline.settings = self.settings
        frame = self._frames.assemble(color, depth)
        if self._mount.fault and settings.target_frame:
            frame = replace(frame, fault=self._mount.fault)
        result = self._pipeline.process(frame, self._tracker, clean=self._outputs.wants_clean)

        age_s = (self.get_clock().now().nanoseconds - stamp_ns(color)) / 1e9
        fault = frame.blindness and f"no 3D results: {frame.blindness}"
        if abs(age_s) > settings.max_age and result.pick_targets is not None:
            result = replace(result, pick_targets=result.pick_targets[np.zeros(0, int)])
            fault = (
                f"no pick targets: the frame's stamp is more than max_age ({settings.max_age} s) from this node's clock"
            )
        if self._enabled:  # A pause also holds back the frame that was under way.
            self._outputs.publish(frame, result, color.header, settings.target_frame)
            self._latencies_s.append(age_s)
            self._depth_coverage = frame.depth_coverage
        return fault

    def _report(self) -> None:
        now, counts = time.monotonic(), self._inputs.counts
        seconds, self._reported_at = now - self._reported_at, now
        latencies_s, self._latencies_s = self._latencies_s, []
        figures = {
            "engine": self._pipeline.engine,
            "color_rate_hz": f"{counts.pop('color', 0) / seconds:.1f}",
            "depth_rate_hz": f"{counts.pop('depth', 0) / seconds:.1f}",
            "result_rate_hz": f"{len(latencies_s) / seconds:.1f}",
            "latency_ms": f"{1000 * np.median(latencies_s):.0f}" if latencies_s else "",
            "dropped_frames": counts["dropped"],
            "depth_coverage": f"{self._depth_coverage:.2f}",
        }
        fault: str | None
        if not self._inputs.ready:
            fault = "loading the networks"
        elif not self._enabled:
            fault = "paused by perception/enable or start_paused"
        elif now - (self._busy_since or now) > STUCK_S:
            fault = "one frame is taking seconds: an engine is being built for its size, or the computer is overloaded"
        else:
            fault = self._inputs.no_color() or self._fault
        self.report(fault, figures, quiet=not self._inputs.ready or now - self._ready_at < QUIET_START_S)
