"""Fast DDS: which profile applies, and the shared memory that killed processes leave behind."""

from __future__ import annotations

import fcntl
import filecmp
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from rgbd_perception.resources import resource
from rgbd_perception.ros.launching.generated_messages import on_wheels

FAST_DDS_3_VARIABLE, FAST_DDS_2_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"
PROFILE_VARIABLES = (FAST_DDS_3_VARIABLE, FAST_DDS_2_VARIABLE)
FAST_DDS_2_DISTRIBUTIONS = ("humble", "iron", "jazzy")
USUAL_PROFILE, NETWORK_PROFILE = "config/fastdds.xml", "config/fastdds_network.xml"
LOCALHOST_PROFILE = "config/fastdds_localhost.xml"
SEGMENT_SETUP_S = 2
"""A younger segment may not have been locked yet."""


def profile_variable() -> str:
    """The one that this computer's Fast DDS reads."""
    fast_dds_2 = not on_wheels() and os.environ.get("ROS_DISTRO") in FAST_DDS_2_DISTRIBUTIONS
    return FAST_DDS_2_VARIABLE if fast_dds_2 else FAST_DDS_3_VARIABLE


def localhost_only() -> bool:
    return os.environ.get("ROS_LOCALHOST_ONLY") == "1"


def choose_profile(for_network: bool = False) -> Path:
    """A profile of the user's own, under either variable, or else the one of ours that fits."""
    named = next((Path(os.environ[name]) for name in (profile_variable(), *PROFILE_VARIABLES) if os.getenv(name)), None)
    if named and not _is_copy(named, USUAL_PROFILE) and not _is_copy(named, NETWORK_PROFILE):
        return named
    if localhost_only():
        return resource(LOCALHOST_PROFILE)
    return resource(NETWORK_PROFILE) if for_network else named or resource(USUAL_PROFILE)


def _is_copy(path: Path, ours: str) -> bool:
    """The checkout and an installation each have our profiles."""
    return path.is_file() and filecmp.cmp(path, resource(ours), shallow=False)


def apply_profile() -> None:
    profile = choose_profile()
    for name in PROFILE_VARIABLES:
        os.environ.pop(name, None)
    os.environ[profile_variable()] = str(profile)


def remove_dead_segments() -> None:
    """A killed process leaves its shared memory behind, and a few such would fill Docker's /dev/shm.

    As in `fastdds shm clean`, a segment is dead if nobody holds the lock on its companion file.
    """
    for lock in Path("/dev/shm").glob("fast*_el"):
        with suppress(OSError), lock.open("rb") as file:
            is_segment = re.fullmatch(r"fast(dds|rtps)_[0-9a-f]{16}_el", lock.name)
            if is_segment and time.time() - lock.stat().st_mtime > SEGMENT_SETUP_S:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                lock.with_name(lock.name.removesuffix("_el")).unlink(missing_ok=True)
                lock.unlink()
