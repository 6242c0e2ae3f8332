import os
import shutil
from collections.abc import Callable
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path

import typer

from rgbd_perception.errors import PerceptionError

SHARED_MEMORY_MIB = 48


def _ros() -> str:
    from rgbd_perception.ros.launching.environment import prepare
    from rgbd_perception.ros.launching.generated_messages import on_wheels

    if on_wheels() and os.environ.get("ROS_DISTRO") and "/opt/ros" in os.environ.get("AMENT_PREFIX_PATH", ""):
        raise PerceptionError("ROS from PyPI is mixed with a sourced distribution: delete .venv and run `make setup`")
    prepare()
    from rgbd_perception.ros.flavour import describe, make_unpack

    try:
        make_unpack()
    except (ImportError, AttributeError) as error:
        raise PerceptionError(f"cv_bridge does not load ({error}): install the distribution's major NumPy") from None
    return f"{'PyPI wheels' if on_wheels() else os.environ.get('ROS_DISTRO')}; pairing, decoding and TF: {describe()}"


def _dds() -> str:
    from rgbd_perception.ros.launching.dds import PROFILE_VARIABLES

    free_mib = shutil.disk_usage("/dev/shm").free // 2**20
    if free_mib < SHARED_MEMORY_MIB:
        raise PerceptionError(
            f"/dev/shm has {free_mib} MiB free and three nodes need {SHARED_MEMORY_MIB}: give Docker --shm-size=256m"
        )
    profile = next((os.environ[name] for name in PROFILE_VARIABLES if name in os.environ), None)
    if profile and not Path(profile).is_file():
        raise PerceptionError(f"the profile {profile} does not exist: unset {' and '.join(PROFILE_VARIABLES)}")
    return f"profile {profile}; {free_mib} MiB of shared memory free"


def _messages() -> str:
    from rgbd_perception.messages.encoding import RESULT_TOPICS
    from rgbd_perception.ros.convert import message_class

    for kind in (*RESULT_TOPICS.values(), "tf2_msgs/TFMessage"):
        try:
            message_class(kind).__import_type_support__()
        except Exception as error:  # A missing library, or one built for another Python or NumPy.
            raise PerceptionError(f"{kind} does not load ({error}): delete .venv and run `make setup`") from None
    return "vision_msgs and tf2_msgs load"


def _gpu() -> str:
    import torch

    if torch.cuda.is_available():
        return f"{torch.cuda.get_device_name()}; torch {torch.__version__} on CUDA {torch.version.cuda}"
    if Path("/dev/nvidiactl").exists() or Path("/etc/nv_tegra_release").exists():
        raise PerceptionError(
            f"there is an NVIDIA GPU, but torch {torch.__version__} cannot use it: "
            "install the torch that fits its driver, as docs/install.md says"
        )
    return "none; the networks run on the CPU"


def _tensorrt() -> str:
    if not find_spec("torch_tensorrt"):
        return 'not installed; on an NVIDIA GPU, pip install ".[tensorrt]" adds it'
    ours, theirs = (metadata.version(name).split(".")[:2] for name in ("torch", "torch_tensorrt"))
    if ours != theirs:
        raise PerceptionError(
            f"torch-tensorrt {'.'.join(theirs)} does not fit torch {'.'.join(ours)}: "
            f'pip install "torch-tensorrt=={".".join(ours)}.*"'
        )
    try:
        return f"{import_module('tensorrt').__version__}, through torch-tensorrt {'.'.join(theirs)}"
    except (ImportError, OSError) as error:
        raise PerceptionError(f'TensorRT does not load ({error}): pip install ".[tensorrt]" again') from None


def _weights() -> str:
    from rgbd_perception.pipeline import Pipeline

    try:
        pipeline = Pipeline()
        pipeline.warm_up()
    except PerceptionError as error:
        raise PerceptionError(f"{error}: restore models/ with git, and install again") from None
    return f"all three networks run on {pipeline.engine}"


def _driver() -> str:
    from rgbd_perception.sources.kinect.device import built_pipelines

    pipelines = built_pipelines()
    if len(pipelines) == 1:
        raise PerceptionError("libfreenect2 decodes depth on the CPU only, below 30 Hz: build it with CUDA or OpenCL")
    return f"libfreenect2 with {', '.join(pipelines)}"


def _usb() -> str:
    from rgbd_perception.sources.kinect.usb import check_usb

    return check_usb()


def doctor() -> None:
    """Check this computer's set-up, and say how to mend it.

    A fault that matters only with a Kinect V2 is marked `warn`, and does not make the command fail.
    """
    checks: dict[str, Callable[[], str]] = {
        "ROS": _ros,
        "Messages": _messages,
        "DDS": _dds,
        "GPU": _gpu,
        "TensorRT": _tensorrt,
        "Weights": _weights,
        "Driver": _driver,
        "USB": _usb,
    }
    failed: set[str] = set()
    for name, check in checks.items():
        if name == "Messages" and failed:
            continue
        try:
            print(f"ok    {name:<10}{check()}", flush=True)
        except PerceptionError as error:
            optional = name in ("Driver", "USB")
            print(f"{'warn' if optional else 'FAIL'}  {name:<10}{error}", flush=True)
            failed |= set() if optional else {name}
    raise typer.Exit(bool(failed))
