import pytest
import torch
import torch.nn.functional as F

from rgbd_perception.engines.backends._openvino_rewrites import Rewrites
from rgbd_perception.engines.stages import make_stage
from rgbd_perception.networks import int8
from rgbd_perception.networks.checkpoint import load_network

STAGES = [("hrgan", "find_highlights"), ("convnext_cmffm", "segment"), ("rd_ssd", "read_depth"), ("rd_ssd", "detect")]


@pytest.mark.parametrize(
    ("preset", "network", "name"),
    [*((preset, *stage) for preset in ("compact", "paper") for stage in STAGES), ("compact", "rd_ssd", "read_light")],
)
def test_each_stage_exports_whole_with_static_shapes_and_is_right_in_fp16(preset, network, name, untrained, like_a_gpu):
    few_blocks = {"color_blocks": (1, 1, 1, 1), "depth_blocks": (1, 1, 1, 1)}  # Every kind of layer, without repeats.
    checkpoint = untrained(network, preset, **few_blocks if name == "segment" else {})
    stage = make_stage(name, checkpoint)
    example = stage.example((64, 32) if checkpoint.inputs.keep_aspect else checkpoint.inputs.input_size)
    wanted, halves = stage(*example).float(), tuple(stage.for_fp16(example, "cpu"))
    stage.network.ready_for_fp16()
    program = torch.export.export(stage.half(), halves)
    assert not program.range_constraints
    with like_a_gpu:
        assert stage.error(program.module()(*halves).float(), wanted) < stage.tolerance / 5


@pytest.mark.parametrize("factor", [2, 4, 16])
def test_the_rewrites_give_what_torch_does(factor):
    x = torch.rand(1, 2, 3, 5)
    with Rewrites():
        found = F.interpolate(x, size=(3 * factor, 5 * factor), mode="bilinear")
        pooled = F.avg_pool2d(found, factor, ceil_mode=True)
    torch.testing.assert_close(pooled, F.avg_pool2d(found, factor))
    torch.testing.assert_close(found, F.interpolate(x, scale_factor=factor, mode="bilinear"))


@pytest.mark.parametrize("name", ["segmenter", "detector"])
def test_reading_pixels_alike_changes_nothing_inside_the_border(name, networks):
    checkpoint, color = getattr(networks, name), torch.rand(1, 3, 32, 32)
    (stem,) = checkpoint.card.int8_ranges.keys() & int8.COLOR_STEMS
    before, after = load_network(checkpoint), load_network(checkpoint)
    ranges = int8.read_pixels_alike(after, checkpoint.card.int8_ranges, brightest=1.0)
    found, wanted = (each.get_submodule(stem)(each.normalize(color))[..., 1:, 1:] for each in (after, before))
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)
    assert after.normalize(color).abs().max() <= -ranges[stem]
