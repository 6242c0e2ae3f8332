"""What our nodes share: parameters from a settings model, a worker thread, diagnostics and a quiet exit."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from rgbd_perception.errors import PerceptionError
from rgbd_perception.settings import Settings
from rgbd_perception.yaml_files import validated

S = TypeVar("S", bound=Settings, covariant=True)
HARDWARE_ID = "rgbd_perception"


@contextmanager
def refused_by_ros() -> Iterator[None]:
    """Such as a bad ROS_DOMAIN_ID or DDS configuration. A restart would only meet it again."""
    try:
        yield
    except RuntimeError as error:
        raise PerceptionError(f"ROS cannot start: {str(error).split(', at ')[0]}") from None


class WorkerNode(Node, Generic[S]):
    """Callbacks run on the main thread and stay short. `work` runs beside them, and the node ends when it returns."""

    def __init__(self, name: str, model: type[S], changeable: Collection[str] = ()) -> None:
        with refused_by_ros():
            super().__init__(name)
        values = {}
        for key, field in model.model_fields.items():
            # Dynamic typing, so that `reach:=1` is as good as `reach:=1.0`; the model does the checking.
            about = ParameterDescriptor(
                description=field.description, read_only=key not in changeable, dynamic_typing=True
            )
            values[key] = self.declare_parameter(key, field.default, about).value
        self.settings = validated(model, values, "parameters")
        self.add_on_set_parameters_callback(self._change_settings)
        self.stopping = threading.Event()
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._last_fault: str | None = None

    def _change_settings(self, parameters: list[Any]) -> SetParametersResult:
        values = self.settings.model_dump()
        values |= {parameter.name: parameter.value for parameter in parameters if parameter.name in values}
        try:
            self.settings = validated(type(self.settings), values, "parameters")
        except PerceptionError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.settings_changed()
        return SetParametersResult(successful=True)

    def settings_changed(self) -> None:
        """Called after a parameter has been set on the running node."""

    def every(self, seconds: float, callback: Callable[[], None]) -> None:
        """A timer that also runs while simulated time stands still."""
        self.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def report(self, fault: str | None, figures: Mapping[str, object], quiet: bool = False) -> None:
        """Publishes diagnostics, and logs a fault when it begins."""
        if not quiet:
            if fault and fault != self._last_fault:
                self.get_logger().warning(fault)
            self._last_fault = fault
        status = DiagnosticStatus(
            level=DiagnosticStatus.WARN if fault else DiagnosticStatus.OK,
            name=self.get_fully_qualified_name(),
            message=fault or "ok",
            hardware_id=HARDWARE_ID,
            values=[KeyValue(key=key, value=str(value)) for key, value in figures.items()],
        )
        message = DiagnosticArray(status=[status])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)

    def work(self) -> None:
        self.stopping.wait()

    @classmethod
    def main(cls) -> None:
        with refused_by_ros():
            rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        try:
            node = cls()  # type: ignore[call-arg]
            executor = SingleThreadedExecutor()
            executor.add_node(node)
            with ThreadPoolExecutor(1) as thread:
                try:
                    work = thread.submit(node.work)
                    while not work.done():
                        try:
                            executor.spin_once(timeout_sec=0.1)
                        except Exception as error:  # Such as a message whose text is not UTF-8.
                            node.get_logger().error(f"a message was dropped: {error!r}", throttle_duration_sec=5)
                    work.result()
                finally:
                    node.stopping.set()
        finally:
            rclpy.shutdown()
