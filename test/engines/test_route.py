from contextlib import nullcontext
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from rgbd_perception.engines import make_engine
from rgbd_perception.engines.inference import Networks
from rgbd_perception.engines.on_gpu import OnGpu
from rgbd_perception.engines.route import Route
from rgbd_perception.errors import PerceptionError
from rgbd_perception.evaluation.metrics import match_boxes
from rgbd_perception.frame import RgbdFrame, resize_color, resize_nearest
from rgbd_perception.networks.checkpoint import load_network
from rgbd_perception.networks.outputs import FRUIT, declared_outputs, to_clean, to_tomatoes
from rgbd_perception.simulator.sequences import passes

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
ON_THE_CPU = "cuda's steps on the cpu"


@pytest.fixture(scope="module")
def rice_by_day():
    """In dust, one grey level of difference in resizing turns a hundredth of the pixels between spike and straw."""
    return next(passes("rice", 1, 1, seed=500, size=(960, 540), speed_m_s=0, weather="day")).frame


def make(name, networks, detail=1.0):
    if name == "tensorrt":
        pytest.importorskip("torch_tensorrt")
    if name == ON_THE_CPU:
        return OnGpu(Route(networks, detail), ["cuda"], "cpu")
    return make_engine(name, networks, detail=detail)


def boxes(seen, frame, networks):
    return to_tomatoes(seen.predictions(), 0.5, frame.size, declared_outputs(networks.detector.card)).boxes_xyxy


def cut(frame, width):
    return RgbdFrame(frame.color[:, :width], frame.depth_m[:, :width])


@pytest.mark.parametrize(
    ("name", "pixels", "mask_share"),
    [
        ("openvino_fp32", 0.05, 0.995),
        ("openvino", 1.5, 0.96),
        (ON_THE_CPU, 1.0, 0.99),
        pytest.param("cuda", 1.0, 0.99, marks=needs_gpu),
        pytest.param("tensorrt", 1.0, 0.99, marks=needs_gpu),
    ],
)
def test_engines_agree_with_fp32_torch_at_any_size(name, pixels, mask_share, networks, shots, rice_by_day, like_a_gpu):
    def look(engine, width):
        frame = cut(shots[0].frame, width)
        seen = engine.infer(frame)
        found = boxes(seen, frame, networks)
        mask = engine.infer(cut(rice_by_day, width)).mask()
        return found, to_clean(frame.color, seen.correction), mask  # The correction outlives the next frame.

    engine, reference = make(name, networks), make("torch", networks)
    for width in (960, 720):  # The size that it is tuned for, and another.
        with like_a_gpu if name == ON_THE_CPU else nullcontext():
            found, clean, mask = look(engine, width)
        wanted, wanted_clean, wanted_mask = look(reference, width)
        rows, columns = match_boxes(found, wanted)
        assert len(rows) >= 0.93 * max(len(found), len(wanted)) > 5
        assert np.percentile(np.abs(found[rows] - wanted[columns]), 95) <= pixels
        assert np.percentile(np.abs(clean.astype(int) - wanted_clean), 99.9) <= 4
        assert np.mean(mask == wanted_mask) >= mask_share


@pytest.mark.parametrize("outputs", [("maturity", "occluded"), ("ripeness", "occluded", "stem")])
@pytest.mark.parametrize("color_constancy", [False, True])
def test_the_route_gives_what_the_detector_does_whole(outputs, color_constancy, untrained, networks, shots):
    detector = untrained("rd_ssd", "compact", outputs=outputs, color_constancy=color_constancy, input_size=(160, 96))
    frame = replace(shots[0].frame, color=shots[0].frame.color // 2)
    size, network = detector.inputs.size_for(*frame.size), load_network(detector).requires_grad_(False)
    color = torch.from_numpy(resize_color(frame.color, size)).permute(2, 0, 1)[None] / 255
    depth_m = torch.from_numpy(resize_nearest(frame.depth_m, size))[None, None, ::4, ::4]
    wanted = network.detect(color, network.read_depth(depth_m))[0, FRUIT:].numpy()
    found = make("torch", Networks(detector=detector)).infer(frame).predictions()[FRUIT:]
    assert np.abs(found - wanted).max() < 0.02 * np.ptp(wanted[1:])


def test_no_depth_is_the_same_as_empty_depth_before_and_after_a_frame_with_depth(networks, shots):
    engine, frame = make("openvino", networks._replace(segmenter=None)), shots[0].frame
    first, with_depth, again, empty = (
        engine.infer(replace(frame, depth_m=depth_m)).predictions().copy()
        for depth_m in (None, frame.depth_m, None, 0 * frame.depth_m)
    )
    assert np.array_equal(first, empty) and np.array_equal(again, empty) and not np.array_equal(with_depth, empty)


def test_detail_finds_fruit_half_as_wide(networks, shots):
    truth, only = shots[0].truth.tomatoes[shots[0].truth.hidden < 0.2], Networks(detector=networks.detector)
    small = cv2.resize(shots[0].frame.color, None, fx=1 / 4, fy=1 / 4, interpolation=cv2.INTER_AREA)
    frame = RgbdFrame(cv2.copyMakeBorder(small, 0, 405, 0, 720, cv2.BORDER_REFLECT))
    plain, detailed = (
        len(match_boxes(truth.boxes_xyxy / 4, boxes(make("torch", only, detail).infer(frame), frame, only))[0])
        for detail in (1, 2)
    )
    assert detailed > plain + 0.2 * len(truth)


def test_detail_is_refused_for_a_detector_of_fixed_size(networks):
    card = networks.detector.card.model_copy(update={"config": networks.detector.card.config | {"keep_aspect": False}})
    with pytest.raises(PerceptionError, match="detail must be 1"):
        make("torch", Networks(detector=replace(networks.detector, card=card)), 2)


def test_each_time_is_named_for_what_it_holds(networks, like_a_gpu):
    frame = RgbdFrame(np.zeros((64, 64, 3), np.uint8))
    seen = make("torch", networks._replace(segmenter=None)).infer(frame)
    seen.predictions()
    assert set(seen.stage_ms) == {"highlights", "depth_branch", "detect"}
    seen = make("torch", Networks(segmenter=networks.segmenter)).infer(frame)
    seen.mask()
    assert set(seen.stage_ms) == {"segment"}
    with like_a_gpu:
        assert set(make(ON_THE_CPU, networks._replace(detector=None)).infer(frame).stage_ms) == {"networks"}
