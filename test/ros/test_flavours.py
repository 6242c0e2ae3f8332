"""One set of tests for pairing and decoding, against our own code and against message_filters and cv_bridge."""

import importlib.util

import numpy as np
import pytest
from helpers import image_message
from sensor_msgs.msg import Image

from rgbd_perception.messages import decoding
from rgbd_perception.messages.pairing import COLOR, DEPTH, DEPTH_STOPPED_AFTER, NearestMatcher, Synchronizer
from rgbd_perception.ros import flavour
from rgbd_perception.ros.convert import convert

PERIOD_NS = 33_333_333


def needs(package):
    return pytest.mark.skipif(
        not importlib.util.find_spec(package), reason=f"{package} comes only with a ROS distribution"
    )


@pytest.fixture(params=[NearestMatcher, pytest.param(flavour.FilterMatcher, marks=needs("message_filters"))])
def play(request):
    """Feeds (stream, frame number, offset in ns), and gives the frame numbers of what comes out."""
    synchronizer = Synchronizer(request.param)

    def play(events, to_the_end=True):
        pairs = []
        for stream, number, offset_ns in events:
            message = Image(height=number)
            message.header.stamp = convert.time(10**10 + number * PERIOD_NS + int(offset_ns))
            pairs += synchronizer.add(stream, message)
        pairs += synchronizer.give_up() if to_the_end else []
        return [(color.height, depth and depth.height) for color, depth in pairs]

    return play


@pytest.mark.parametrize("order", [(COLOR, DEPTH), (DEPTH, COLOR)])
def test_every_pass_of_a_loop_gives_the_same_pairs(play, order):
    one_pass = [(stream, n, 0) for n in range(100) for stream in order if stream == COLOR or n % 2 == 0]
    assert play(3 * one_pass) == 3 * [(n, None if n % 2 else n) for n in range(100)]


@pytest.mark.parametrize("seed", range(10))
def test_jitter_loss_and_delay_never_pair_neighbours(play, seed):
    rng = np.random.default_rng(seed)
    kept, delays = rng.uniform(size=(2, 150)) > 0.1, rng.uniform(0, 5, 2)
    events = [(stream, n, rng.uniform(-5e6, 5e6)) for stream in (COLOR, DEPTH) for n in range(150) if kept[stream, n]]
    events.sort(key=lambda event: event[1] + delays[event[0]])
    assert play(events) == [(n, n if kept[DEPTH, n] else None) for n in range(150) if kept[COLOR, n]]


def test_colour_goes_on_at_once_when_depth_has_stopped_and_pairs_when_it_is_back(play):
    count = 2 * DEPTH_STOPPED_AFTER
    assert play([(COLOR, n, 0) for n in range(count)], to_the_end=False) == [(n, None) for n in range(count)]
    back = [(stream, n, 0) for n in range(count, count + 3) for stream in (COLOR, DEPTH)]
    assert play(back) == [(count, None), (count + 1, count + 1), (count + 2, count + 2)]


@pytest.fixture(params=["own", pytest.param("cv_bridge", marks=needs("cv_bridge"))])
def unpack(request):
    return decoding.unpack if request.param == "own" else flavour.make_unpack()


@pytest.mark.parametrize("seed", range(8))
def test_every_layout_decodes_to_the_same_image(unpack, seed):
    rng = np.random.default_rng(seed)
    shape, padding, big_endian = rng.integers(1, 9, 2), seed // 2, bool(seed % 2)
    rgba, depth_mm = (
        rng.integers(256, size=(*shape, 4), dtype=np.uint8),
        rng.integers(9000, size=shape, dtype=np.uint16),
    )
    for encoding, channels in {
        "rgb8": [0, 1, 2],
        "bgr8": [2, 1, 0],
        "rgba8": [0, 1, 2, 3],
        "bgra8": [2, 1, 0, 3],
    }.items():
        message = image_message(rgba[..., channels], encoding, padding)
        assert np.array_equal(decoding.decode_color(message, unpack), rgba[..., :3])
    for encoding, pixels in {
        "16UC1": depth_mm,
        "mono16": depth_mm,
        "32FC1": depth_mm.astype(np.float32) / 1000,
    }.items():
        message = image_message(pixels, encoding, padding, big_endian)
        np.testing.assert_allclose(decoding.decode_depth(message, unpack), depth_mm / 1000, atol=1e-6)


def test_red_stays_red_in_yuv(unpack):
    y, u, v = 81, 90, 240
    for encoding, pixels in {"yuv422": [[[u, y], [v, y]]], "yuv422_yuy2": [[[y, u], [y, v]]]}.items():
        rgb = decoding.decode_color(image_message(np.array(pixels, np.uint8), encoding), unpack)
        np.testing.assert_allclose(rgb, [[[255, 0, 0]] * 2], atol=2)
