import sys
from pathlib import Path

import pytest
from fake_driver import pylibfreenect2 as driver

from rgbd_perception.sources.kinect import streams


class Clock:
    """Stands in for the `time` module. Only sleeping makes it pass."""

    now_s = 1000.0

    def monotonic(self):
        return self.now_s

    def time_ns(self):
        return round(self.now_s * 1e9)

    def sleep(self, seconds):
        self.now_s += seconds


@pytest.fixture
def plug(tmp_path, monkeypatch):
    """The file that plugs the stand-in camera in, and holds its faults."""
    monkeypatch.setitem(sys.modules, "pylibfreenect2", driver)
    monkeypatch.setenv("FAKE_KINECT", str(tmp_path / "plug"))
    monkeypatch.setenv("PYTHONPATH", str(Path(driver.__file__).parent), prepend=":")
    (tmp_path / "plug").touch()
    yield tmp_path / "plug"
    assert driver.open_devices == 0


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(driver, "time", clock)
    monkeypatch.setattr(streams, "time", clock)
    return clock
