"""Makes this process ready for rclpy: the DDS profile, and the message types."""

from __future__ import annotations

import fcntl
import importlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from importlib import metadata, util
from pathlib import Path

import numpy as np
import yaml

from rgbd_perception.errors import PerceptionError
from rgbd_perception.resources import resource

PROFILE_VARIABLES = ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE")
"""Fast DDS 3 reads the first, and Fast DDS 2 the second."""

PACKAGE_XML = """<?xml version="1.0"?>
<package format="3">
  <name>{name}</name>
  <version>0.0.0</version>
  <description>The part of {name} that rgbd_perception uses.</description>
  <maintainer email="nobody@example.org">rgbd_perception</maintainer>
  <license>Apache-2.0</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
"""


def prepare() -> None:
    if not util.find_spec("rclpy"):
        raise PerceptionError(
            'ROS 2 is not installed: source a distribution, or run pip install ".[ros]" in the checkout'
        )
    if not any(name in os.environ for name in PROFILE_VARIABLES):
        fast_dds_2 = not on_wheels() and os.environ.get("ROS_DISTRO") in ("humble", "iron", "jazzy")
        os.environ[PROFILE_VARIABLES[fast_dds_2]] = str(resource("config/fastdds.xml"))
    _remove_dead_segments()
    for name, messages in yaml.safe_load(resource("config/messages/definitions.yaml").read_bytes()).items():
        if on_wheels():
            _generate_once(name, messages)
        elif not util.find_spec(name):
            raise PerceptionError(f"{name} is not installed: sudo apt install ros-$ROS_DISTRO-{name.replace('_', '-')}")


def _remove_dead_segments() -> None:
    """A killed process leaves its shared memory behind, and a few such would fill Docker's /dev/shm.

    As in `fastdds shm clean`, a segment is dead if nobody holds the lock on its companion file.
    """
    for lock in Path("/dev/shm").glob("fast*_el"):
        with suppress(OSError), lock.open("rb") as file:
            if re.fullmatch(r"fast(dds|rtps)_[0-9a-f]{16}_el", lock.name) and time.time() - lock.stat().st_mtime > 2:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                lock.with_name(lock.name.removesuffix("_el")).unlink(missing_ok=True)
                lock.unlink()


def on_wheels() -> bool:
    """Whether ROS comes from PyPI, and not from a distribution."""
    return any(metadata.distributions(name="ros-rclpy"))


def _generate_once(name: str, messages: dict[str, list[str]]) -> None:
    """Builds a message package into this environment. Equal names and fields give equal bytes on the wire."""
    prefix = Path(sys.prefix)
    done, wanted = prefix / "share" / name / "generated.txt", f"{metadata.version('ros-rclpy')} {messages}"

    def is_done() -> bool:
        return done.is_file() and done.read_text() == wanted

    if is_done():
        return
    missing = [tool for tool in ("cmake", "make", "c++") if not shutil.which(tool)]
    if not Path(sysconfig.get_path("include"), "Python.h").is_file():
        missing.append("Python's headers")
    if missing:
        raise PerceptionError(
            f"generating {name} needs {' and '.join(missing)}: sudo apt install build-essential cmake python3-dev"
        )
    with (prefix / "share" / "messages.lock").open("w") as lock, tempfile.TemporaryDirectory() as folder:
        fcntl.flock(lock, fcntl.LOCK_EX)  # The nodes of one launch all start at once.
        if not is_done():
            print(f"Generating {name}, which PyPI lacks. This happens once, and may take a minute.", file=sys.stderr)
            _build(name, messages, Path(folder), prefix)
            done.write_text(wanted)
    importlib.invalidate_caches()


def _build(name: str, messages: dict[str, list[str]], folder: Path, prefix: Path) -> None:
    (folder / "msg").mkdir()
    for message, fields in messages.items():
        (folder / "msg" / f"{message}.msg").write_text("\n".join(fields) + "\n")
    (folder / "package.xml").write_text(PACKAGE_XML.format(name=name))
    shutil.copy(resource("config/messages/CMakeLists.txt"), folder)
    options = {
        "PACKAGE": name,
        "CMAKE_INSTALL_PREFIX": prefix,
        "Python3_EXECUTABLE": sys.executable,
        "Python3_NumPy_INCLUDE_DIR": np.get_include(),
        "PYTHON_INSTALL_DIR": Path(sysconfig.get_path("platlib")).relative_to(prefix),
        "BUILD_TESTING": "OFF",
    }
    environment = os.environ | {"AMENT_PREFIX_PATH": str(prefix), "CMAKE_PREFIX_PATH": str(prefix)}
    for arguments in (
        ["-S", ".", "-B", "build", *(f"-D{key}={value}" for key, value in options.items())],
        ["--build", "build", "--parallel", str(os.cpu_count()), "--target", "install"],
    ):
        step = subprocess.run(
            ["cmake", *arguments], cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        if step.returncode:
            raise PerceptionError(f"generating {name} failed:\n{(step.stdout + step.stderr)[-3000:]}")
