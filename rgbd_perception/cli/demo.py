from __future__ import annotations

import os
import random
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rgbd_perception.cli.common import DEFAULTS
from rgbd_perception.errors import PerceptionError

if TYPE_CHECKING:
    import numpy as np

    from rgbd_perception.ros.launching.supervisor import Supervisor
    from rgbd_perception.ros.observer import Listener

NAMESPACE = "demo"
START_WITHIN_S = 180
VIDEO_S = 3
MATCHING_S = 1.0
"""A subscriber hears of a publisher a little later than the publisher hears of it."""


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


def _wait_for(condition: Callable[[], object], nodes: Supervisor, listener: Listener) -> None:
    deadline = time.monotonic() + START_WITHIN_S
    while not condition():
        if nodes.poll() is not None or time.monotonic() > deadline:
            raise PerceptionError("the demo's nodes gave no results: `rgbd-perception doctor` may say why")
        listener.spin(0.1, until=condition)


def _watch(seconds: int, out: Path) -> None:
    import numpy as np

    from rgbd_perception.ros.launching.graph import describe_graph
    from rgbd_perception.ros.launching.supervisor import Supervisor
    from rgbd_perception.ros.observer import Observer

    graph = describe_graph({"source": "sim", "namespace": NAMESPACE})
    with Supervisor(graph) as nodes, closing(Observer(NAMESPACE)) as arm:
        _wait_for(lambda: arm.latencies_ms, nodes, arm)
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
        _wait_for(lambda: arm.latencies_ms, nodes, arm)
        rate, (median, worst) = len(arm.latencies_ms) / seconds, np.percentile(arm.latencies_ms, (50, 95))
        print(f"{rate:.1f} results a second; from stamp to subscriber {median:.0f} ms, 95% within {worst:.0f} ms")

        overlays: list[np.ndarray] = []  # Drawing takes time from the node, so it comes after the measurement.
        arm.watch_overlay(overlays.append)
        _wait_for(lambda: overlays, nodes, arm)
        arm.spin(VIDEO_S)
    _save(overlays, len(overlays) / VIDEO_S, out)


def _pick(most_grips: int, out: Path) -> None:
    from rgbd_perception.ros.launching.graph import describe_graph
    from rgbd_perception.ros.launching.supervisor import Supervisor
    from rgbd_perception.ros.simulated_arm import FIXED_FRAME, ArmTopics
    from rgbd_perception.simulator.picking.arm import REACH_M, Arm
    from rgbd_perception.simulator.picking.world import FRAME_RATE, Grip, World

    arguments = {"source": "topics", "namespace": NAMESPACE, "use_sim_time": "true", "crops": "tomato"}
    graph = describe_graph(arguments | {"fixed_frame": FIXED_FRAME, "reach": str(REACH_M)})
    grips: list[Grip] = []
    overlays: list[np.ndarray] = []
    with Supervisor(graph) as nodes, closing(ArmTopics(NAMESPACE)) as topics:
        arm = Arm(World(DEFAULTS.seed))
        topics.watch_overlay(overlays.append)
        _wait_for(lambda: topics.connected, nodes, topics)
        topics.spin(MATCHING_S)
        while not arm.done and len(grips) < most_grips:
            topics.show(arm.look())
            _wait_for(topics.answered, nodes, topics)
            if grip := arm.follow(topics.grasps()):
                print(grip, flush=True)
                grips.append(grip)
                if not grip.picked:
                    topics.report_failure(grip.id)
        _wait_for(lambda: overlays, nodes, topics)
        picked = sum(grip.picked for grip in grips)
        print(f"{picked} picked in {len(grips)} grips; {topics.mapped_fruit} fruit are on /{NAMESPACE}/tomato_map")
    _save(overlays, FRAME_RATE, out)


def _save(overlays: list[np.ndarray], rate: float, out: Path) -> None:
    from rgbd_perception.export.video import VideoFile
    from rgbd_perception.image_files import write_image

    write_image(out / "demo.png", overlays[-1])
    with closing(VideoFile(out / "demo.mp4", rate=rate)) as video:
        for overlay in overlays:
            video.add(overlay)
    print(f"Saved {out / 'demo.png'} and {out / 'demo.mp4'}")


def demo(
    seconds: Annotated[int, typer.Option(min=1, help="How long to listen, without --pick.")] = 8,
    out: Annotated[Path, typer.Option(help="Where demo.png and demo.mp4 go.")] = Path("demo_output"),
    pick: Annotated[bool, typer.Option("--pick", help="A simulated arm with a wrist camera picks a row.")] = False,
    grips: Annotated[int, typer.Option(min=1, help="With --pick, stop after this many grips.")] = 8,
) -> None:
    """See it work on a simulated camera.

    The camera, the perception node and an arm talk over real ROS 2 topics, in a domain of their own.
    """
    from rgbd_perception.processes import interrupt_once
    from rgbd_perception.ros.launching.environment import prepare

    out.mkdir(parents=True, exist_ok=True)
    isolate()
    prepare()
    interrupt_once()
    print(
        f"Starting a simulated camera and the perception node in ROS domain {os.environ['ROS_DOMAIN_ID']}", flush=True
    )
    if pick:
        _pick(grips, out)
    else:
        _watch(seconds, out)
