"""A long live run against a camera that misbehaves and gets killed: `python benchmarks/soak.py [MINUTES]`.

The camera drops, delays, corrupts and rewinds frames. Each frame's depth is pushed back by an amount that its stamp
tells, so a result that was made with a neighbour's depth shows in its distance.
"""

from __future__ import annotations

import random
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rgbd_perception.cli.demo import isolate
from rgbd_perception.ros.launching.environment import prepare

NAMESPACE, KILLS, RESTART_S = "soak", 10, 1.0
PERIOD_NS, STEP_M, STEPS = 33_333_333, 0.15, 3


def step_of(stamp_ns: int) -> int:
    return round(stamp_ns / PERIOD_NS) % STEPS


def camera(folder: Path) -> None:
    from rgbd_perception.ros.convert import convert
    from rgbd_perception.ros.nodes.camera import CameraNode
    from rgbd_perception.settings import COLOR_TOPIC, DEPTH_TOPIC, CameraSettings
    from rgbd_perception.sources.folder import FolderSource

    class FaultyCamera(CameraNode[CameraSettings]):
        def __init__(self) -> None:
            super().__init__("camera", CameraSettings)

        def work(self) -> None:
            (frame,) = FolderSource(folder)
            assert frame.depth_m is not None
            views = [replace(frame, depth_m=frame.depth_m + (frame.depth_m > 0) * STEP_M * n) for n in range(STEPS)]
            late: list[tuple[dict[str, Any], int]] = []
            rewound = 0
            while not self.stopping.wait(-time.time_ns() % PERIOD_NS / 1e9):
                rewound = random.choice((0, 90, 3000)) if random.random() < 0.002 else rewound
                stamp = (time.time_ns() // PERIOD_NS - rewound) * PERIOD_NS
                messages, topic = (
                    convert.camera_topics(views[step_of(stamp)]),
                    random.choice((COLOR_TOPIC, DEPTH_TOPIC)),
                )
                fault = random.choices(("", "drop", "late", "short", "encoding", "huge"), (88, 4, 4, 2, 1, 1))[0]
                due, late = late, [({topic: messages.pop(topic)}, stamp)] if fault == "late" else []
                if fault == "drop":
                    del messages[topic]
                elif fault == "short":
                    del messages[topic].data[1000:]
                elif fault == "encoding":
                    messages[topic].encoding = "junk"
                elif fault == "huge":
                    messages[topic].width = messages[topic].height = 2**31
                for each, at in [(messages, stamp), *due]:
                    for name, message in each.items():
                        self.publish({name: message}, at + random.randrange(-3 * 10**6, 3 * 10**6))

    FaultyCamera.main()


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def soak(minutes: float, folder: Path) -> bool:
    import rclpy
    from vision_msgs.msg import Detection3DArray

    from rgbd_perception.messages.decoding import stamp_ns

    def start(*arguments: object) -> subprocess.Popen[bytes]:
        return subprocess.Popen([sys.executable, *map(str, arguments), "--ros-args", "-r", f"__ns:=/{NAMESPACE}"])

    def hear(message: Any) -> None:
        if message.detections:
            distance_m = np.median([fruit.bbox.center.position.z for fruit in message.detections])
            results.append((time.monotonic(), distance_m - STEP_M * step_of(stamp_ns(message))))

    def spin(seconds: float, until_result: bool = False) -> None:
        end, count = time.monotonic() + seconds, len(results)
        while time.monotonic() < end and not (until_result and len(results) > count):
            rclpy.spin_once(node, timeout_sec=0.05)

    results: list[tuple[float, float]] = []
    rclpy.init(args=[])
    node = rclpy.create_node("arm", namespace=NAMESPACE)
    node.create_subscription(Detection3DArray, "tomato_detections", hear, 10)
    perception = start(
        "-m", "rgbd_perception.ros.launching.main", "perception_node", "--ros-args", "--log-level", "error"
    )
    source = start(__file__, "camera", folder)
    try:
        spin(120, until_result=True)
        memory_mib, outages_s = [], []
        for _ in range(KILLS):
            spin(30 * minutes / KILLS)
            source.kill()
            source.wait()
            killed = time.monotonic()
            spin(RESTART_S)
            source = start(__file__, "camera", folder)
            spin(60, until_result=True)
            outages_s.append(time.monotonic() - killed)
            spin(30 * minutes / KILLS - outages_s[-1])
            memory_mib.append(resident_mib(perception.pid))
        crashed = perception.poll() is not None
    finally:
        for process in (perception, source):
            process.terminate()
            process.wait()
    distances_m = np.array(results)[:, 1]
    mispaired = int((np.abs(distances_m - np.median(distances_m)) > STEP_M / 2).sum())
    growth = memory_mib[-1] / memory_mib[0] - 1
    print(f"{len(results)} results, {mispaired} mispaired, {'a' if crashed else 'no'} crash")
    print(f"results were back {min(outages_s):.1f} to {max(outages_s):.1f} s after each of {KILLS} kills")
    print(f"memory in MiB: {' '.join(f'{mib:.0f}' for mib in memory_mib)} ({growth:+.1%})")
    return not (crashed or mispaired) and max(outages_s) <= 5 and growth < 0.05


if __name__ == "__main__":
    if sys.argv[1:2] == ["camera"]:
        prepare()
        camera(Path(sys.argv[2]))
    else:
        isolate()
        prepare()
        with tempfile.TemporaryDirectory() as scene:
            simulate = ["-m", "rgbd_perception", "simulate", "--frames", "1", "--seed", "503", "--out", scene]
            subprocess.run([sys.executable, *simulate], check=True, stdout=subprocess.DEVNULL)
            sys.exit(not soak(float(sys.argv[1]) if sys.argv[1:] else 20, Path(scene)))
