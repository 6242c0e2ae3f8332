"""Runs the pipeline on the newest frame, publishes the results, and says why when it cannot."""

from __future__ import annotations

import time
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from rclpy.parameter import Parameter
from std_msgs.msg import Header
from std_srvs.srv import SetBool

from rgbd_perception.engines.inference import EngineError
from rgbd_perception.errors import PerceptionError
from rgbd_perception.messages.decoding import stamp_ns
from rgbd_perception.messages.poses import wanted_frames
from rgbd_perception.pipeline import Pipeline
from rgbd_perception.results import Result, Tomatoes
from rgbd_perception.ros import flavour
from rgbd_perception.ros.nodes.figures import Period, count_offers
from rgbd_perception.ros.nodes.frames import Frames
from rgbd_perception.ros.nodes.inputs import Inputs
from rgbd_perception.ros.nodes.memory import Memory
from rgbd_perception.ros.nodes.mount import MountWatch
from rgbd_perception.ros.nodes.outputs import Outputs
from rgbd_perception.ros.nodes.restart import Orders, OrdersFile
from rgbd_perception.ros.nodes.worker import WorkerNode
from rgbd_perception.settings import PROCESSED_TOPIC, PerceptionNodeSettings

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
        self._inputs, self._outputs = Inputs(self), Outputs(self)
        self._frames = Frames(self, self._inputs)
        self._memory = Memory(self)
        self._processed = self.create_publisher(Header, PROCESSED_TOPIC, 10)
        self.create_service(SetBool, "perception/enable", self._enable)
        self._fault: str | None = None
        self._depth_coverage = 0.0
        self._tomatoes: Tomatoes | None = None
        self._period = Period()
        self._ready_at = time.monotonic()
        self._busy_since: float | None = None
        self._errors_in_a_row = 0
        self._tuned = False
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
        with closing(self._memory):
            self._pipeline.warm_up()
            self.get_logger().info(f"ready on {self._pipeline.engine}; pairing, decoding and TF: {flavour.describe()}")
            self._inputs.ready, self._ready_at = True, time.monotonic()
            while not self.stopping.is_set():
                pair = self._inputs.take(timeout_s=0.1)
                self._memory.apply_changes()
                if pair and self._enabled:
                    self._busy_since = time.monotonic()
                    self._fault, self._busy_since = self._survive(*pair), None
                    self._period.faults.append(self._fault)
                if pair:
                    self._processed.publish(pair[0].header)
                self._memory.publish_map_if_due()
        self._report()  # A short replay may end between two reports.
        self._orders.remove()

    def _survive(self, color: Any, depth: Any) -> str | None:
        try:
            fault = self._perceive(color, depth)
        except EngineError:
            raise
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
        if self._mount.fault and wanted_frames(settings):
            frame = replace(frame, fault=self._mount.fault, pose=None, fixed_pose=None, reach_pose=None)
        result = self._pipeline.process(frame, self._memory.tracker, clean=self._outputs.wants_clean)
        self._memory.saw_frame(stamp_ns(color))

        age_s = (self.get_clock().now().nanoseconds - stamp_ns(color)) / 1e9
        if abs(age_s) > settings.max_age:
            result = _too_old(result, settings.max_age)
        if self._enabled:  # A pause also holds back the frame that was under way.
            self._outputs.publish(frame, result, color.header, settings.target_frame)
            self._period.latencies_s.append(age_s)
            self._depth_coverage, self._tomatoes = frame.depth_coverage, result.tomatoes
        if not self._tuned:  # Only for the first good frame, so that a stream of changing sizes never stalls.
            self._tuned = True
            self._pipeline.warm_up(frame.size)
        if frame.blindness:
            return f"no 3D results: {frame.blindness}"
        return result.fault and f"no pick targets: {result.fault}"

    def _report(self) -> None:
        now, counts = time.monotonic(), self._inputs.counts
        period, self._period = self._period, Period()
        figures = {
            "engine": self._pipeline.engine,
            **period.figures(counts.pop("color", 0), counts.pop("depth", 0)),
            "dropped_frames": counts["dropped"],
            "depth_coverage": f"{self._depth_coverage:.2f}",
        }
        fault: str | None
        if not self._inputs.ready:
            fault = "loading the networks"
        elif not self._enabled:
            fault = "paused by perception/enable or start_paused"
        elif now - (self._busy_since or now) > STUCK_S:
            fault = "one frame is taking seconds: the computer is overloaded, or the engine is being tuned"
        elif not (fault := self._inputs.no_color()):
            fault = self._fault or period.recurring_fault
            figures |= count_offers(self._tomatoes)
        self.report(fault, figures, quiet=not self._inputs.ready or now - self._ready_at < QUIET_START_S)


def _too_old(result: Result, max_age_s: float) -> Result:
    """The same fruit, with none of them offered."""
    if result.tomatoes is None or result.pick_targets is None:
        return result
    why_not = np.where(result.tomatoes.offered, "old frame", result.tomatoes.why_not)
    tomatoes = replace(
        result.tomatoes,
        why_not=why_not,
        offered=np.zeros(len(why_not), bool),
        approaches=np.full((len(why_not), 3), np.nan),
    )
    fault = (
        f"the frame's stamp is more than max_age ({max_age_s} s) from this node's clock: synchronize the computers' "
        "clocks, set use_sim_time under a bag or a simulator, or raise max_age"
    )
    return replace(result, tomatoes=tomatoes, pick_targets=Tomatoes(), grasps=Tomatoes(), fault=fault)
