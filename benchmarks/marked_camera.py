"""A camera whose depth tells its stamp, and a listener that checks it. soak.py and two_computers.py use both.

The camera drives to and fro along a simulated row, with true TF. A corner of each depth image is nearer than any plant,
by an amount that the stamp gives. /perception/obstacles shows that corner, so a result made with a neighbour's depth
gives itself away.

`python marked_camera.py VIEWS [--faulty]` runs the camera. A faulty one drops, delays, corrupts and rewinds frames.
"""

from __future__ import annotations

import pickle
import random
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from rgbd_perception.processes import interrupt_once
from rgbd_perception.ros.launching.environment import prepare

prepare()

from diagnostic_msgs.msg import DiagnosticArray  # noqa: E402
from sensor_msgs.msg import PointCloud2  # noqa: E402
from tf2_msgs.msg import TFMessage  # noqa: E402
from vision_msgs.msg import Detection3DArray  # noqa: E402

from rgbd_perception.frame import OPTICAL_FRAME, RgbdFrame  # noqa: E402
from rgbd_perception.messages.decoding import stamp_ns  # noqa: E402
from rgbd_perception.ros.convert import convert  # noqa: E402
from rgbd_perception.ros.flavour import LATCHED  # noqa: E402
from rgbd_perception.ros.nodes.camera import CameraNode  # noqa: E402
from rgbd_perception.ros.observer import Listener  # noqa: E402
from rgbd_perception.settings import COLOR_TOPIC, DEPTH_TOPIC, CameraSettings  # noqa: E402

FIXED_FRAME = "world"
PERIOD_NS, JITTER_NS = 33_333_333, 3_000_000
VIEWS, SPEED_M_S = 10, 0.2
MARK_PX, MARK_DEPTHS_M = 64, (0.25, 0.29, 0.33)
FAULT_WEIGHTS = {"": 88, "drop": 4, "late": 4, "short": 2, "encoding": 1, "huge": 1}
REWIND_CHANCE, REWIND_FRAMES = 0.002, (0, 90, 3000)


def save_views(path: Path) -> None:
    """Rendered once, so that a killed camera is back within seconds."""
    from rgbd_perception.simulator.sequences import passes

    shots = passes("tomato", scenes=1, frames=VIEWS, seed=503, size=(960, 540), speed_m_s=SPEED_M_S)
    path.write_bytes(pickle.dumps([shot.frame for shot in shots]))


def mark_of(stamp: int) -> float:
    return MARK_DEPTHS_M[round(stamp / PERIOD_NS) % len(MARK_DEPTHS_M)]


class MarkedCamera(CameraNode[CameraSettings]):
    def __init__(self) -> None:
        super().__init__("camera", CameraSettings)
        views: list[RgbdFrame] = pickle.loads(Path(sys.argv[1]).read_bytes())
        self._views, self._faulty = views + views[-2:0:-1], "--faulty" in sys.argv
        self._tf = self.create_publisher(TFMessage, "/tf", 10)
        self._held_back: list[tuple[str, Any, int]] = []

    def work(self) -> None:
        rewound = 0
        while not self.stopping.wait(-time.time_ns() % PERIOD_NS / 1e9):
            if self._faulty and random.random() < REWIND_CHANCE:
                rewound = random.choice(REWIND_FRAMES)
            number = time.time_ns() // PERIOD_NS - rewound
            view, stamp = self._views[number % len(self._views)], number * PERIOD_NS
            assert view.depth_m is not None and view.pose is not None
            view.depth_m[:MARK_PX, :MARK_PX] = mark_of(stamp)
            around = (stamp - JITTER_NS, stamp + JITTER_NS)
            self._tf.publish(
                TFMessage(transforms=[convert.transform(view.pose, FIXED_FRAME, OPTICAL_FRAME, at) for at in around])
            )
            (self._misbehave if self._faulty else self.publish)(convert.camera_topics(view), stamp)

    def _misbehave(self, messages: dict[str, Any], stamp: int) -> None:
        topic = random.choice((COLOR_TOPIC, DEPTH_TOPIC))
        (fault,) = random.choices(list(FAULT_WEIGHTS), list(FAULT_WEIGHTS.values()))
        late, self._held_back = self._held_back, []
        if fault == "late":
            self._held_back.append((topic, messages.pop(topic), stamp))
        elif fault == "drop":
            del messages[topic]
        elif fault == "short":
            del messages[topic].data[1000:]
        elif fault == "encoding":
            messages[topic].encoding = "junk"
        elif fault == "huge":
            messages[topic].width = messages[topic].height = 2**31
        for name, message, at in [*((name, message, stamp) for name, message in messages.items()), *late]:
            self.publish({name: message}, at + random.randrange(-JITTER_NS, JITTER_NS))


class PairChecker(Listener):
    """Counts the 3D results, and those whose depth is another frame's."""

    def __init__(self, namespace: str) -> None:
        super().__init__("checker", namespace)
        self.arrivals_s: list[float] = []
        self.latencies_ms: list[float] = []
        self.figures: list[dict[str, str]] = []
        self.mispaired = self.with_grasps = self.mapped_fruit = 0
        self._node.create_subscription(PointCloud2, "perception/obstacles", self._on_obstacles, 10)
        self._node.create_subscription(Detection3DArray, "tomato_grasps", self._on_grasps, 10)
        self._node.create_subscription(Detection3DArray, "tomato_map", self._on_map, LATCHED)
        self._node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def _on_obstacles(self, cloud: PointCloud2) -> None:
        nearest_m = np.frombuffer(cloud.data, np.float32).reshape(-1, cloud.point_step // 4)[:, 2].min()
        self.mispaired += bool(abs(nearest_m - mark_of(stamp_ns(cloud))) > 0.01)
        self.arrivals_s.append(time.monotonic())
        self.latencies_ms.append((time.time_ns() - stamp_ns(cloud)) / 1e6)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name.endswith("/perception"):
                self.figures.append({value.key: value.value for value in status.values})

    def _on_grasps(self, message: Detection3DArray) -> None:
        self.with_grasps += bool(message.detections)

    def _on_map(self, message: Detection3DArray) -> None:
        self.mapped_fruit = len(message.detections)

    def await_result(self, seconds: float) -> None:
        count = len(self.arrivals_s)
        self.spin(seconds, until=lambda: len(self.arrivals_s) > count)


if __name__ == "__main__":
    interrupt_once()
    with suppress(KeyboardInterrupt):
        MarkedCamera.main()
