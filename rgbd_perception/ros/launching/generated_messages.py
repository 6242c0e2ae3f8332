"""The message packages that PyPI's ROS wheels lack, generated into the environment with ROS's own generators."""

from __future__ import annotations

import fcntl
import importlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np

from rgbd_perception.errors import PerceptionError
from rgbd_perception.resources import resource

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


def on_wheels() -> bool:
    """Whether ROS comes from PyPI, and not from a distribution."""
    return any(metadata.distributions(name="ros-rclpy"))


def generate_once(name: str, messages: dict[str, list[str]]) -> None:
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
