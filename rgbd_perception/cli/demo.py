import os
import random
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from rgbd_perception.errors import PerceptionError

NAMESPACE = "demo"
START_WITHIN_S = 180
VIDEO_S = 3


def isolate() -> None:
    """This host only, and another domain than the user's, so that no real arm hears simulated fruit."""
    domains = sorted({str(number) for number in range(60, 101)} - {os.environ.get("ROS_DOMAIN_ID")})
    os.environ.update(ROS_DOMAIN_ID=random.choice(domains), ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST")
    if os.environ.get("ROS_DISTRO") == "humble":  # It predates the discovery range.
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    from rgbd_perception.ros.launching.dds import PROFILE_VARIABLES

    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "CYCLONEDDS_URI", *PROFILE_VARIABLES):
        os.environ.pop(name, None)


def _describe(target: Any) -> str:
    centre = target.bbox.center.position
    return f"{1000 * target.bbox.size.x:.0f} mm fruit at ({centre.x:+.3f}, {centre.y:+.3f}, {centre.z:.3f}) m"


def demo(
    seconds: Annotated[int, typer.Option(min=1, help="How long to listen.")] = 8,
    out: Annotated[Path, typer.Option(help="Where demo.png and demo.mp4 go.")] = Path("demo_output"),
) -> None:
    """See it work on a simulated camera.

    The camera, the perception node and a subscriber run as three ROS 2 processes, in a domain of their own.
    """
    import numpy as np

    from rgbd_perception.export.video import VideoFile
    from rgbd_perception.image_files import write_image
    from rgbd_perception.processes import interrupt_once
    from rgbd_perception.ros.launching.environment import prepare
    from rgbd_perception.ros.launching.graph import describe_graph
    from rgbd_perception.ros.launching.supervisor import Supervisor

    out.mkdir(parents=True, exist_ok=True)
    isolate()
    prepare()
    interrupt_once()
    from rgbd_perception.ros.observer import Observer

    print(
        f"Starting a simulated camera and the perception node in ROS domain {os.environ['ROS_DOMAIN_ID']}", flush=True
    )
    with (
        Supervisor(describe_graph({"source": "sim", "namespace": NAMESPACE})) as nodes,
        closing(Observer(NAMESPACE)) as arm,
    ):

        def wait_for(condition: Callable[[], object]) -> None:
            deadline = time.monotonic() + START_WITHIN_S
            while not condition():
                if nodes.poll() is not None or time.monotonic() > deadline:
                    raise PerceptionError("the demo's nodes gave no results: `rgbd-perception doctor` may say why")
                arm.spin(0.1)

        wait_for(lambda: arm.latencies_ms)
        arm.latencies_ms.clear()
        for _ in range(seconds):
            before = len(arm.latencies_ms)
            arm.spin(1)
            nearest = f", nearest a {_describe(arm.pick_targets[0])}" if arm.pick_targets else ""
            results = len(arm.latencies_ms) - before
            print(
                f"{results:2} results/s: {len(arm.detections)} tomatoes, {len(arm.pick_targets)} to pick{nearest}",
                flush=True,
            )
        wait_for(lambda: arm.latencies_ms)
        rate, (median, worst) = len(arm.latencies_ms) / seconds, np.percentile(arm.latencies_ms, (50, 95))
        print(f"{rate:.1f} results a second; from stamp to subscriber {median:.0f} ms, 95% within {worst:.0f} ms")

        overlays: list[np.ndarray] = []  # Drawing takes time from the node, so it comes after the measurement.
        arm.watch_overlay(overlays.append)
        wait_for(lambda: overlays)
        arm.spin(VIDEO_S)
    write_image(out / "demo.png", overlays[-1])
    with closing(VideoFile(out / "demo.mp4", rate=len(overlays) / VIDEO_S)) as video:
        for overlay in overlays:
            video.add(overlay)
    print(f"Saved {out / 'demo.png'} and {out / 'demo.mp4'}")
