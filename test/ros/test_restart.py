import pytest

from rgbd_perception.ros.nodes import restart
from rgbd_perception.ros.nodes.restart import FailuresFile, Orders, OrdersFile
from rgbd_perception.settings import PerceptionNodeSettings
from rgbd_perception.targets.track.failures import FailedPlace

LAUNCHED = PerceptionNodeSettings(min_ripeness=0.5)
ORDERS = Orders(paused=False, settings=PerceptionNodeSettings(reach=0.4))


@pytest.fixture
def file(monkeypatch, tmp_path):
    monkeypatch.setattr(restart, "FOLDER", tmp_path)
    file = OrdersFile("/left/perception", LAUNCHED)
    file.write(ORDERS)
    return file


def test_orders_reach_only_the_same_node_with_the_same_arguments(file, monkeypatch):
    assert OrdersFile("/left/perception", LAUNCHED).read().model_dump() == ORDERS.model_dump()
    assert OrdersFile("/right/perception", LAUNCHED).read() is None
    assert OrdersFile("/left/perception", PerceptionNodeSettings()).read() is None
    monkeypatch.setenv("ROS_DOMAIN_ID", "101")
    assert OrdersFile("/left/perception", LAUNCHED).read() is None


def test_a_clean_stop_forgets_them(file):
    file.remove()
    assert file.read() is None


@pytest.mark.parametrize("length", [0, 20])
def test_orders_that_were_cut_short_mean_a_pause(file, tmp_path, length):
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:length])
    assert file.read().paused


def test_failed_places_reach_only_the_same_node_in_the_same_fixed_frame(monkeypatch, tmp_path):
    monkeypatch.setattr(restart, "FOLDER", tmp_path)
    places = [FailedPlace((0.1, 0.2, 0.3), 2)]
    FailuresFile("/perception", "odom").write(places)
    assert FailuresFile("/perception", "odom").read() == places
    assert FailuresFile("/perception", "map").read() == FailuresFile("/left/perception", "odom").read() == []
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:9])
    assert FailuresFile("/perception", "odom").read() == []
