"""The camera on one computer and perception on another: `sudo .venv/bin/python benchmarks/two_computers.py --help`.

The computers are two network namespaces, joined by nothing but a veth pair that is held to a gigabit. It needs iproute2
and nftables.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from rgbd_perception.cli.demo import isolate
from rgbd_perception.processes import interrupt_once
from rgbd_perception.ros.launching.dds import choose_profile, profile_variable

LEAST_RATE_HZ, LONGEST_GAP_S = 29, 1.0
SETTLE_S = 3
CAMERA = Path(__file__).with_name("marked_camera.py")
OWN_IDENTITY = """
mount -t tmpfs tmpfs /dev/shm
tr -d - < /proc/sys/kernel/random/uuid > /dev/shm/machine-id
if [ -e /etc/machine-id ]; then mount --bind /dev/shm/machine-id /etc/machine-id; fi
exec "$@"
"""
"""Fast DDS would otherwise see one host and use shared memory. `ip netns exec` keeps these mounts to the command."""


def run(command: str) -> None:
    subprocess.run(command.split(), check=True)


@contextmanager
def computers(loss_percent: float) -> Iterator[list[str]]:
    names = [f"rgbd{os.getpid()}{side}" for side in "ab"]
    with ExitStack() as stack:
        for name in names:
            run(f"ip netns add {name}")
            stack.callback(run, f"ip netns delete {name}")
        run(f"ip link add name eth0 netns {names[0]} type veth peer name eth0 netns {names[1]}")
        for number, name in enumerate(names, 1):
            for command in (
                f"ip address add 192.0.2.{number}/24 dev eth0",
                "ip link set lo up",
                "ip link set eth0 up",
                "ip route add default dev eth0",
                "tc qdisc add dev eth0 root tbf rate 1gbit burst 64kb limit 1500kb",
                "nft add table netdev lossy",
                "nft add chain netdev lossy in { type filter hook ingress device eth0 priority 0 ; }",
                f"nft add rule netdev lossy in numgen random mod 10000 < {round(100 * loss_percent)} drop",
            ):
                run(f"ip netns exec {name} {command}")
        yield names


@contextmanager
def running(command: list[object], **environment: str) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(list(map(str, command)), env=os.environ | environment) as process:
        try:
            yield process
        finally:
            process.terminate()


def python_on(computer: str) -> list[object]:
    return ["ip", "netns", "exec", computer, "sh", "-ec", OWN_IDENTITY, "sh", sys.executable]


def received_bytes() -> int:
    return int(Path("/sys/class/net/eth0/statistics/rx_bytes").read_text())


def perceive(loss_percent: float, seconds: float, compressed: bool, crops: str) -> bool:
    """The second computer: the documented launch, and an arm that listens."""
    from marked_camera import FIXED_FRAME, PairChecker

    arguments = ["source:=topics", f"compressed:={compressed}", f"fixed_frame:={FIXED_FRAME}", f"crops:={crops}"]
    with running([sys.executable, "-m", "rgbd_perception", "live", *arguments]), closing(PairChecker("")) as arm:
        arm.await_result(300)
        arm.spin(SETTLE_S)
        first, bytes_before, start_s = len(arm.arrivals_s), received_bytes(), time.monotonic()
        arm.figures.clear()
        arm.spin(seconds)
        megabits = 8e-6 * (received_bytes() - bytes_before) / seconds
    rate_hz = len(arm.arrivals_s[first:]) / seconds
    gap_s = np.diff([start_s, *arm.arrivals_s[first:], start_s + seconds]).max()
    median_ms, worst_ms = np.percentile(arm.latencies_ms[first:] or [np.nan], (50, 95))
    print(f"{loss_percent}% loss, {megabits:.0f} Mbit/s: {rate_hz:.1f} results a second, {arm.mispaired} mispaired")
    print(f"latency {median_ms:.0f} ms, 95% within {worst_ms:.0f} ms; longest gap {gap_s:.2f} s")
    color_hz, depth_hz = (
        np.mean([float(each[f"{name}_rate_hz"]) for each in arm.figures]) for name in ("color", "depth")
    )
    print(f"the link delivered {color_hz:.1f} colour and {depth_hz:.1f} depth images a second")
    return not arm.mispaired and gap_s <= LONGEST_GAP_S and (loss_percent > 0 or rate_hz >= LEAST_RATE_HZ)


def main(
    loss: Annotated[float, typer.Option(help="The percentage of packets that is lost, each way.")] = 0,
    seconds: float = 30,
    compressed: bool = True,
    crops: str = "tomato,rice",
    second_computer: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    if second_computer:
        raise typer.Exit(not perceive(loss, seconds, compressed, crops))
    isolate()
    from marked_camera import save_views

    subnet = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET"}  # The veth pair is all that there is of it.
    os.environ.pop("ROS_LOCALHOST_ONLY", None)
    os.environ.pop(profile_variable(), None)
    profile = {profile_variable(): str(choose_profile(for_network=True))} if compressed else {}
    with tempfile.NamedTemporaryFile() as views, computers(loss) as (first, second):
        save_views(Path(views.name))
        with (
            running([*python_on(first), CAMERA, views.name], **subnet, **profile),
            running([*python_on(second), __file__, *sys.argv[1:], "--second-computer"], **subnet) as perception,
        ):
            raise typer.Exit(perception.wait())


if __name__ == "__main__":
    interrupt_once()
    typer.run(main)
