import os
import random
from pathlib import Path

import pytest

from rgbd_perception.export.bag_writer import write_bag
from rgbd_perception.pipeline import Pipeline
from rgbd_perception.simulator.sequences import passes

# Whatever a test starts stays on this host, in a domain that no robot is likely to use.
os.environ.update(ROS_AUTOMATIC_DISCOVERY_RANGE="LOCALHOST", ROS_DOMAIN_ID=str(random.randrange(20, 60)))
for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session", autouse=True)
def engine_cache(tmp_path_factory):
    """Engines are built afresh for each run, unless TEST_ENGINE_CACHE names a folder to keep them in."""
    os.environ["XDG_CACHE_HOME"] = os.environ.get("TEST_ENGINE_CACHE") or str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("RGBD_PERCEPTION_DATA")
    if not folder:
        pytest.skip("RGBD_PERCEPTION_DATA does not name the folder of real data")
    return Path(folder)


@pytest.fixture(scope="session")
def shots():
    """A short pass along a tomato row that no network has trained on."""
    return list(passes("tomato", scenes=1, frames=10, seed=503, size=(960, 540), speed_m_s=0.2))


@pytest.fixture(scope="session")
def rice_shot():
    return next(passes("rice", scenes=1, frames=1, seed=500, size=(960, 540), speed_m_s=0))


@pytest.fixture(scope="session")
def bag(shots, tmp_path_factory):
    path = tmp_path_factory.mktemp("bags") / "a pass"
    write_bag(path, (shot.frame for shot in shots))
    return path


@pytest.fixture(scope="session")
def pipeline():
    return Pipeline()
