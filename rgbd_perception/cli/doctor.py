import os
from collections.abc import Callable
from contextlib import closing
from importlib import import_module, metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from rgbd_perception.cli.common import option
from rgbd_perception.errors import PerceptionError
from rgbd_perception.settings import LaunchSettings

OPTIONAL = ("Driver", "USB", "Network")
NEED_ROS = ("Messages", "Graph")
LISTEN_S = 4.5
"""Fast DDS may take 3 s to find a node, which then reports once a second."""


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
    from rgbd_perception.ros.launching.transport_checks import check_middleware

    return check_middleware()


def _network() -> str:
    from rgbd_perception.ros.launching.transport_checks import check_receive_buffer

    return check_receive_buffer()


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


def _graph() -> str:
    from rgbd_perception.ros.launching.environment import prepare

    prepare()
    from rgbd_perception.ros.observer import Diagnostics

    with closing(Diagnostics()) as diagnostics:
        diagnostics.spin(LISTEN_S)
    said = "\n".join(f"{node}: {message}" for node, message in sorted(diagnostics.messages.items()))
    if any(message.startswith(("no ", "nothing ", "a frame was")) for message in diagnostics.messages.values()):
        raise PerceptionError(said)
    return said or "none of our nodes is running"


def _report(checks: dict[str, Callable[[], str]]) -> bool:
    """Prints a verdict for each check, and says whether all that matter passed."""
    failed = []
    for name, check in checks.items():
        if name in NEED_ROS and "ROS" in failed:
            continue
        try:
            verdict, text = "ok", check()
        except PerceptionError as error:
            verdict, text = "warn" if name in OPTIONAL else "FAIL", str(error)
        failed += [name] * (verdict == "FAIL")
        print(f"{verdict:<6}{name:<10}" + text.replace("\n", "\n" + 16 * " "), flush=True)
    return not failed


def doctor(
    recording: Annotated[Path | None, typer.Argument(help="A bag or folder to check in place of the computer.")] = None,
    running: Annotated[bool, typer.Option("--running", help="Only listen to the running nodes.")] = False,
    fixed_frame: Annotated[str, option("fixed_frame")] = "",
    mount_frame: Annotated[str, typer.Option(help="The frame that the camera is fixed to; else from the bag.")] = "",
    camera_frame: Annotated[str, option("camera_frame")] = "",
    camera: Annotated[str, option("camera")] = "",
    color_topic: Annotated[str, option("color_topic")] = "",
    depth_topic: Annotated[str, option("depth_topic")] = "",
    camera_info_topic: Annotated[str, option("camera_info_topic")] = "",
    params_file: Annotated[str, typer.Option(help="The robot's ROS parameter file. Options win over it.")] = "",
) -> None:
    """Check this computer and the nodes that are running, or a recording, and say how to mend them.

    A fault that matters only with a Kinect V2 or a second computer is marked `warn`, and does not make the command
    fail. With --fixed-frame and a bag in which the camera moves and turns before tomatoes, it prints the corrected
    mount_pose and the time offset.
    """
    given = {name: value for name, value in locals().items() if value and name in LaunchSettings.model_fields}
    checks: dict[str, Callable[[], str]] = {"Graph": _graph} if running else {}
    if recording:
        from rgbd_perception.cli.doctor_recording import Examination
        from rgbd_perception.ros.launching.arguments import read_settings

        settings = read_settings(given)
        examination = Examination(recording, settings)
        checks |= {"Input": examination.check_input, "Targets": examination.check_targets}
        checks |= {"Mount": examination.check_mount} if settings.fixed_frame else {}
    elif given:
        raise PerceptionError(f"--{next(iter(given)).replace('_', '-')} needs a recording to check")
    elif not running:
        checks = {"ROS": _ros, "Messages": _messages, "DDS": _dds, "GPU": _gpu, "TensorRT": _tensorrt}
        checks |= {"Weights": _weights, "Driver": _driver, "USB": _usb, "Network": _network, "Graph": _graph}
    raise typer.Exit(not _report(checks))
