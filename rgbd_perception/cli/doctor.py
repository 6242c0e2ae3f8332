import os
import shutil
from collections.abc import Callable
from pathlib import Path

import typer

from rgbd_perception.errors import PerceptionError

SHARED_MEMORY_MIB = 48


def _ros() -> str:
    from rgbd_perception.ros.environment import on_wheels, prepare

    prepare()
    from rgbd_perception.ros.flavour import describe

    return f"{'PyPI wheels' if on_wheels() else os.environ.get('ROS_DISTRO')}; pairing, decoding and TF: {describe()}"


def _dds() -> str:
    from rgbd_perception.ros.environment import PROFILE_VARIABLES

    free_mib = shutil.disk_usage("/dev/shm").free // 2**20
    if free_mib < SHARED_MEMORY_MIB:
        raise PerceptionError(
            f"/dev/shm has {free_mib} MiB free and three nodes need {SHARED_MEMORY_MIB}: give Docker --shm-size=256m"
        )
    profile = next((os.environ[name] for name in PROFILE_VARIABLES if name in os.environ), None)
    if profile and not Path(profile).is_file():
        raise PerceptionError(f"the profile {profile} does not exist: unset {' and '.join(PROFILE_VARIABLES)}")
    return f"profile {profile}; {free_mib} MiB of shared memory free"


def _gpu() -> str:
    import torch

    return torch.cuda.get_device_name() if torch.cuda.is_available() else "none; the networks run on the CPU"


def _weights() -> str:
    from rgbd_perception.pipeline import Pipeline

    pipeline = Pipeline()
    pipeline.warm_up()
    return f"all three networks run on {pipeline.engine}"


def _kinect() -> str:
    from rgbd_perception.sources.kinect import connected_serials, import_driver

    return f"serials {', '.join(connected_serials(import_driver().Freenect2()))}"


def doctor() -> None:
    """Check ROS, DDS, the GPU, the weights and the Kinect. Fails if anything but the Kinect is amiss."""
    checks: dict[str, Callable[[], str]] = {
        "ROS": _ros,
        "DDS": _dds,
        "GPU": _gpu,
        "Weights": _weights,
        "Kinect": _kinect,
    }
    failed = set()
    for name, check in checks.items():
        try:
            print(f"ok    {name:<8}{check()}", flush=True)
        except PerceptionError as error:
            print(f"FAIL  {name:<8}{error}", flush=True)
            failed.add(name)
    raise typer.Exit(1 if failed - {"Kinect"} else 0)
