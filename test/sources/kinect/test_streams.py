"""Pairing against the stand-in's listeners, on a simulated clock."""

import numpy as np
import pytest
from fake_driver import pylibfreenect2 as driver

from rgbd_perception.errors import PerceptionError
from rgbd_perception.sources.kinect.streams import DeviceClock, Pairing, Stream


@pytest.fixture
def start(clock, monkeypatch):
    """Each frame's only pixel is the number of its moment."""
    monkeypatch.setattr(driver.Frame, "asarray", lambda frame: np.array(frame.moment))

    def start(pipeline=driver.CudaPacketPipeline, **words):
        monkeypatch.setattr(driver, "read_words", lambda: {word: str(value) for word, value in words.items()})
        device = driver.Device(pipeline())
        color = Stream(driver.SyncMultiFrameListener(driver.FrameType.Color), "color", np.copy)
        depth = Stream(driver.SyncMultiFrameListener(driver.FrameType.Depth), "depth", np.copy)
        device.setColorFrameListener(color.listener)
        device.setIrAndDepthFrameListener(depth.listener)
        device.start()
        return Pairing(color, depth)

    return start


def read_for(seconds, pairing, clock, work_s=0.02):
    """From the next pair on, with some work on each."""
    pairs = [pairing.read()]
    end_s = clock.now_s + seconds
    while clock.now_s < end_s:
        clock.sleep(work_s)
        pairs.append(pairing.read())
    return pairs


def mispaired(pairs):
    return [pair for pair in pairs if pair.color.pixels != pair.depth.pixels]


def test_the_stand_in_slips_as_the_real_listener_does(start, clock):
    start(depth_ms=100)
    device, both = driver.Device(driver.CudaPacketPipeline()), driver.SyncMultiFrameListener(1 | 4)
    device.setColorFrameListener(both)
    device.setIrAndDepthFrameListener(both)
    device.start()
    frames = both.waitForNewFrame()
    assert (frames["color"].moment, frames["depth"].moment) == (2, 0)
    clock.sleep(1)
    both.release(frames)
    assert not both.hasNewFrame()  # All that came meanwhile was discarded.


@pytest.mark.parametrize("depth_ms", [5, 17, 33, 50, 120, 200, "5:25"])
def test_every_moment_pairs_from_any_start_phase(depth_ms, start, clock):
    for phase_ms in range(0, 33, 3):
        pairs = read_for(2, start(depth_ms=depth_ms, phase_ms=phase_ms), clock)
        assert len(pairs) - 1 >= 2 * 29 and not mispaired(pairs)
        np.testing.assert_allclose(np.diff([pair.color.stamp_ns for pair in pairs[15:]]) / 1e6, 33.3, atol=5)


@pytest.mark.parametrize("seed", range(20))
def test_the_rate_is_back_after_any_stall(seed, start, clock):
    rng = np.random.default_rng(seed)
    pairing, stamps = start(depth_ms=rng.uniform(5, 200), phase_ms=rng.uniform(0, 33)), []
    for stall_s in (rng.uniform(0, 0.1), rng.uniform(0.1, 1), rng.uniform(1, 10)):
        clock.sleep(stall_s)
        pairs = read_for(1.3, pairing, clock)
        settled = [pair for pair in pairs if pair.color.pixels > pairs[-1].color.pixels - 30]
        assert len(settled) == 30 and not mispaired(pairs)
        stamps += [pair.color.stamp_ns for pair in pairs]
    assert (np.diff(stamps) > 0).all()


@pytest.mark.parametrize(("decode_ms", "rate_hz"), [(40, 15), (130, 7.5), (190, 5), (490, 2)])
def test_the_cpu_pipeline_pairs_at_its_own_rate(decode_ms, rate_hz, start, clock):
    pairs = read_for(4, start(driver.CpuPacketPipeline, decode_ms=decode_ms), clock)
    assert len(pairs) - 1 == pytest.approx(4 * rate_hz, abs=1)
    assert not mispaired(pairs) and not any(pair.dim for pair in pairs)


@pytest.mark.parametrize("skew_ticks", [-120, -50, 0, 50, 120])
@pytest.mark.parametrize("depth_ms", [5, 70])
def test_a_lost_frame_never_lends_its_partner_to_a_neighbour(skew_ticks, depth_ms, start, clock):
    pairs = read_for(5, start(lose=0.2, skew_ticks=skew_ticks, depth_ms=depth_ms), clock)
    assert len(pairs) > 80 and not mispaired(pairs)


@pytest.mark.parametrize("skew_ticks", [132, 133, 134, 180])
def test_sensors_out_of_phase_pair_with_the_nearest_in_time(skew_ticks, start, clock):
    """180 ticks is reported from a real camera: OpenKinect/libfreenect2#721."""
    pairs = read_for(2, start(skew_ticks=skew_ticks), clock)
    assert len(pairs) - 1 >= 2 * 29
    assert max(abs(np.int32(np.uint32((p.color.ticks - p.depth.ticks) % 2**32))) for p in pairs) <= 134


@pytest.mark.parametrize("words", [{}, {"dim": ""}])
def test_dim_light_is_told_from_a_slow_reader(words, start, clock):
    pairs = read_for(2, start(**words), clock, work_s=0.3)
    assert {pair.dim for pair in pairs[1:]} == {bool(words)} and not mispaired(pairs)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ({"no_depth": ""}, "colour but no depth"),
        ({"no_color": ""}, "depth but no colour"),
        ({"no_color": "", "no_depth": ""}, "stopped sending"),
        ({"depth_ms": 1000}, "never of the same moment"),
    ],
)
def test_a_capture_without_pairs_is_a_fault(words, message, start):
    with pytest.raises(PerceptionError, match=message):
        start(**words).read()


def test_stamps_follow_the_device_clock_through_late_delivery_and_its_wrap():
    clock, delays_ms = DeviceClock(), [9, 2, 30, 5, 2, 14]
    stamps = [
        clock.stamp_ns((2**32 - 500 + 240 * n) % 2**32, (30 * n + late) * 10**6) for n, late in enumerate(delays_ms)
    ]
    np.testing.assert_allclose(np.array(stamps) / 1e6, [9, 32, 62, 92, 122, 152], atol=0.02)
