"""Real rclpy and DDS: the nodes under test are other processes."""

import collections
import os
import signal
import subprocess
import sys
import time
import uuid

import pytest

from rgbd_perception.ros.launching.environment import prepare

prepare()

import rclpy  # noqa: E402
from diagnostic_msgs.msg import DiagnosticArray  # noqa: E402
from rcl_interfaces.srv import SetParameters  # noqa: E402
from rclpy.executors import SingleThreadedExecutor  # noqa: E402
from rclpy.parameter import Parameter  # noqa: E402


class Robot:
    """The rest of a robot, in a namespace of its own: it starts processes, listens and calls."""

    def __init__(self, folder):
        self.namespace, self._folder, self._processes = f"/t{uuid.uuid4().hex[:8]}", folder, []
        self.node = rclpy.create_node("robot", namespace=self.namespace)
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self.heard = collections.defaultdict(list)
        self.listen("/diagnostics", DiagnosticArray)

    def listen(self, topic, kind, qos=100):
        self.node.create_subscription(kind, topic, self.heard[topic].append, qos)

    def start(self, *command, **environment):
        with (self._folder / "output.txt").open("a") as output:
            options = {"stdout": output, "stderr": output, "env": os.environ | environment, "start_new_session": True}
            self._processes.append(subprocess.Popen(command, **options))
        return self._processes[-1]

    def live(self, *arguments):
        return self.start(sys.executable, "-m", "rgbd_perception", "live", f"namespace:={self.namespace}", *arguments)

    @property
    def output(self):
        return (self._folder / "output.txt").read_text()

    def status(self, node="perception"):
        name = f"{self.namespace}/{node}"
        return next((s.message for m in self.heard["/diagnostics"][::-1] for s in m.status if s.name == name), "")

    def figures(self, node="perception"):
        name = f"{self.namespace}/{node}"
        statuses = (s for m in self.heard["/diagnostics"][::-1] for s in m.status if s.name == name)
        return next(({value.key: value.value for value in s.values} for s in statuses), {})

    def next_on(self, topic, condition=lambda message: True):
        """The first message from now on that meets the condition."""
        self.heard[topic].clear()
        return self.until(lambda: next(filter(condition, self.heard[topic]), None))

    def set_parameter(self, name, value):
        request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
        return self.call("perception/set_parameters", SetParameters, request).results[0].successful

    def until(self, condition, seconds=120, meanwhile=lambda: None):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, f"timed out; status: {self.status()}; output:\n{self.output}"
            meanwhile()
            self.spin(0.05)
        return value

    def spin(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self._executor.spin_once(timeout_sec=0.02)

    def call(self, service, kind, request):
        client = self.node.create_client(kind, service)
        self.until(client.service_is_ready)
        self.spin(0.2)
        future = client.call_async(request)
        self.until(future.done)
        self.node.destroy_client(client)
        return future.result()

    def stop(self, process, number=signal.SIGINT):
        """Gives the exit code, once nothing that the process started is left."""
        process.send_signal(number)
        code = process.wait(30)
        with pytest.raises(ProcessLookupError):
            for _ in range(40):  # A helper of multiprocessing ends just after its parent, and init must then reap it.
                os.killpg(process.pid, 0)
                time.sleep(0.05)
        return code

    def close(self):
        for process in self._processes:
            if process.poll() is None:
                self.stop(process)
        self.node.destroy_node()


@pytest.fixture(scope="session")
def ros():
    rclpy.init(args=[])
    yield
    rclpy.shutdown()


@pytest.fixture
def robot(ros, tmp_path):
    robot = Robot(tmp_path)
    yield robot
    robot.close()


@pytest.fixture(scope="module")
def shared_robot(ros, tmp_path_factory):
    robot = Robot(tmp_path_factory.mktemp("robot"))
    yield robot
    robot.close()
