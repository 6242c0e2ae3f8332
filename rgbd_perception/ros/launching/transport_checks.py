"""What `doctor` checks of the way that images travel. Each check says what it found, or raises with the fix."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

from rgbd_perception.errors import PerceptionError
from rgbd_perception.resources import resource
from rgbd_perception.ros.launching.dds import (
    LOCALHOST_PROFILE,
    USUAL_PROFILE,
    choose_profile,
    localhost_only,
    profile_variable,
)

MIB = 2**20
SHARED_MEMORY_MIB = 48
"""A segment of 16 MiB each for the camera, the perception node and its map."""
PAIR_BYTES = 4 * MIB
"""Room for a raw 960x540 colour image with its depth, which is 2.5 MiB, and for the start of the next."""
RECEIVE_LIMIT = Path("/proc/sys/net/core/rmem_max")


def check_middleware() -> str:
    middleware = os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp"
    if "fastrtps" not in middleware:
        return f"{middleware}, to which our Fast DDS profile does not apply: see Transport in docs/ros.md"
    free_mib = shutil.disk_usage("/dev/shm").free // MIB
    if free_mib < SHARED_MEMORY_MIB:
        raise PerceptionError(
            f"/dev/shm has {free_mib} MiB free and three nodes need {SHARED_MEMORY_MIB}: give Docker --shm-size=256m"
        )
    _check_profile(choose_profile())
    return f"{profile_variable()} is {choose_profile()}; {free_mib} MiB of shared memory free"


def _check_profile(path: Path) -> None:
    try:
        transports = ElementTree.parse(path).findall(".//{*}transport_descriptor")
    except (OSError, ElementTree.ParseError) as error:
        raise PerceptionError(f"the profile {path} cannot be read ({error}): mend it, or unset it") from None
    for transport in transports:
        kind, segment = transport.findtext("{*}type", "").strip(), transport.findtext("{*}segment_size", "").strip()
        if kind == "SHM" and not (segment.isdigit() and int(segment) >= PAIR_BYTES):
            raise PerceptionError(
                f"the shared-memory segment of the profile {path} is smaller than a pair of images, and loses most of "
                f"them: take segment_size from {resource(USUAL_PROFILE)}"
            )
        addresses = [(entry.text or "").strip() for entry in transport.findall("{*}interfaceWhiteList/*")]
        if localhost_only() and kind != "SHM" and not (addresses and set(addresses) <= {"127.0.0.1", "::1", "lo"}):
            raise PerceptionError(
                f"the {kind} transport of the profile {path} reaches the network in spite of ROS_LOCALHOST_ONLY: "
                f"take interfaceWhiteList from {resource(LOCALHOST_PROFILE)}"
            )
    if not transports:
        raise PerceptionError(
            f"the profile {path} leaves Fast DDS's 512 KB of shared memory, which loses most images: "
            f"take the transports from {resource(USUAL_PROFILE)}"
        )


def check_receive_buffer() -> str:
    if not RECEIVE_LIMIT.exists():
        return "net.core.rmem_max is hidden in this container: check it on the host"
    limit = int(RECEIVE_LIMIT.read_text())
    if limit < PAIR_BYTES:
        raise PerceptionError(
            f"net.core.rmem_max is {limit} bytes, so raw images are lost when they come from another computer or "
            f"through Cyclone DDS: sudo sysctl -w net.core.rmem_max={PAIR_BYTES}, and put that into /etc/sysctl.d"
        )
    return f"net.core.rmem_max allows {limit // MIB} MiB"
