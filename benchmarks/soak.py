"""A long live run with the map on, against a camera that misbehaves and gets killed.

`python benchmarks/soak.py [MINUTES]`
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from rgbd_perception.cli.demo import isolate

NAMESPACE, KILLS, RESTART_S = "soak", 10, 1.0
BACK_WITHIN_S, MOST_GROWTH = 5.0, 0.05
CAMERA = Path(__file__).with_name("marked_camera.py")


def start(*arguments: object) -> subprocess.Popen[bytes]:
    return subprocess.Popen([sys.executable, *map(str, arguments), "--ros-args", "-r", f"__ns:=/{NAMESPACE}"])


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def soak(minutes: float, views: Path) -> bool:
    from marked_camera import FIXED_FRAME, PairChecker, save_views

    save_views(views)
    options = "--ros-args", "--log-level", "error", "-p", f"fixed_frame:={FIXED_FRAME}"
    perception = start("-m", "rgbd_perception.ros.launching.main", "perception_node", *options)
    camera = start(CAMERA, views, "--faulty")
    memory_mib, outages_s, between_kills_s = [], [], 60 * minutes / KILLS
    try:
        with closing(PairChecker(NAMESPACE)) as arm:
            arm.await_result(300)
            for _ in range(KILLS):
                arm.spin(between_kills_s / 2)
                camera.kill()
                camera.wait()
                killed = time.monotonic()
                arm.spin(RESTART_S)
                camera = start(CAMERA, views, "--faulty")
                arm.await_result(60)
                outages_s.append(time.monotonic() - killed)
                arm.spin(between_kills_s / 2 - outages_s[-1])
                if perception.poll() is not None:
                    print("the perception node crashed")
                    return False
                memory_mib.append(resident_mib(perception.pid))
    finally:
        for process in (perception, camera):
            process.terminate()
            process.wait()
    growth = memory_mib[-1] / memory_mib[0] - 1
    print(f"{len(arm.arrivals_s)} results, {arm.mispaired} mispaired, no crash")
    print(f"{arm.with_grasps} results had a grasp, and the map ended with {arm.mapped_fruit} fruit")
    print(f"results were back {min(outages_s):.1f} to {max(outages_s):.1f} s after each of {KILLS} kills")
    print(f"memory in MiB: {' '.join(f'{mib:.0f}' for mib in memory_mib)} ({growth:+.1%})")
    return arm.with_grasps > 0 and not arm.mispaired and max(outages_s) <= BACK_WITHIN_S and growth < MOST_GROWTH


if __name__ == "__main__":
    isolate()
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not soak(float(sys.argv[1]) if sys.argv[1:] else 20, Path(folder, "views")))
