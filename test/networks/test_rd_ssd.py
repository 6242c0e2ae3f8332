import numpy as np
import pytest
import torch
from torchvision.ops import box_convert

from rgbd_perception.networks import boxes, outputs
from rgbd_perception.networks.color_constancy import ColorConstancy
from rgbd_perception.networks.rd_ssd import NO_FRUIT_LOGIT, PRESETS, RDSSD, DetectorConfig


def test_the_paper_preset_has_17464_priors():
    with torch.device("meta"):
        network = RDSSD(PRESETS["paper"]).eval()
        maps = network.color.trunk(torch.empty(1, 3, 300, 300))
        predictions, *_ = network(torch.empty(1, 3, 300, 300), torch.empty(1, 1, 300, 300))
    assert [m.shape[-1] for m in maps] == [38, 19, 10, 5, 3, 1]
    assert [len(sizes) for sizes in network.config.prior_sizes] == [4, 6, 6, 6, 4, 4]
    priors = network.priors(300, 300)
    assert predictions.shape[1] == len(priors) == 17_464
    assert priors[38 * 38].tolist() == pytest.approx([150 / 38, 150 / 38, 60, 60])  # Scale 0.2.
    assert priors[8731 - 2].tolist() == pytest.approx([150, 150, 270, 270])  # Scale 0.9.


def test_colour_decides_maturity_and_can_veto_depth():
    network = RDSSD(PRESETS["compact"]).eval().requires_grad_(False)
    for head in network.depth.heads:
        head.bias[outputs.FRUIT :: network.config.channels] = 10  # Depth sees a ball everywhere.
    by_color, by_depth = network.detect(torch.rand(1, 3, 64, 64), network.read_depth(torch.ones(1, 1, 16, 16)))[
        0
    ].T.chunk(2)
    assert torch.equal(by_depth[:, outputs.FRUIT], by_color[:, outputs.FRUIT] + network.config.color_veto)
    for name, channels in outputs.channel_slices(network.config.outputs).items():
        assert torch.equal(by_depth[:, channels], by_color[:, channels]) == (name != "occluded")


def test_depth_priors_over_a_hole_are_blind():
    network = RDSSD(PRESETS["compact"]).eval()
    depth_m = torch.ones(1, 1, 64, 96)
    depth_m[..., 32:] = 0
    by_color, by_depth = network(torch.rand(1, 3, 64, 96), depth_m[..., ::4, ::4])[1][0].chunk(2)
    assert by_color.all()
    assert torch.equal(by_depth, network.priors(96, 64).chunk(2)[1][:, 0] < 32)
    assert torch.equal(network.read_depth(depth_m[..., ::4, ::4])[0, outputs.FRUIT] > NO_FRUIT_LOGIT, by_depth)


@pytest.mark.parametrize("seed", range(5))
def test_offsets_round_trip(seed):
    torch.manual_seed(seed)
    priors, truth = torch.rand(50, 4) * 90 + 10, box_convert(torch.rand(50, 4) * 90 + 10, "cxcywh", "xyxy")
    torch.testing.assert_close(boxes.from_offsets(boxes.to_offsets(truth, priors), priors), truth, atol=1e-3, rtol=0)


def test_one_fruit_gives_one_detection_whatever_its_class_or_branch():
    priors = torch.tensor([[20.0, 20, 20, 20], [20, 20, 20, 20], [70, 30, 20, 20], [98, 5, 20, 20], [50, 40, 9, 9]])
    predictions = torch.zeros(5, 9)
    predictions[:, outputs.FRUIT] = torch.tensor([3.0, 1, 2, 0.5, -1])
    predictions[:, 5:8] = 9 * torch.eye(3)[[2, 1, 0, 1, 0]]
    predictions[:, outputs.BOX] = box_convert(priors, "cxcywh", "xyxy") / torch.tensor([100, 50, 100, 50])
    found = outputs.to_tomatoes(predictions.T.numpy(), 0.5, (200, 150))
    np.testing.assert_allclose(found.boxes_xyxy, [[20, 30, 60, 90], [120, 60, 160, 120], [176, 0, 200, 45]], atol=1e-4)
    assert found.maturities.tolist() == [2, 0, 1]
    assert len(outputs.to_tomatoes(predictions.T.numpy() - 20, 0.5, (100, 50))) == 0


@pytest.mark.parametrize(
    ("ripeness", "maturity", "stem", "expected_stem"),
    [
        (-0.3, 0, (0, -0.9, 0), (0, -1, 0)),
        (0.28, 0, (0.48, 0, -0.64), (0.6, 0, -0.8)),
        (0.5, 1, (0, -0.3, 0), [np.nan] * 3),
        (0.72, 2, (0, 0, 0), [np.nan] * 3),
    ],
)
def test_maturity_follows_from_ripeness_and_an_unsure_stem_is_none(ripeness, maturity, stem, expected_stem):
    prior = np.float32([0.1, 0.1, 0.3, 0.3, 3, (ripeness - 0.5) / outputs.RIPENESS_SCALE, -2, *stem])
    found = outputs.to_tomatoes(prior[:, None], 0.5, (100, 100), ("ripeness", "occluded", "stem"))
    assert (found.ripeness[0], found.maturities[0]) == (pytest.approx(max(ripeness, 0)), maturity)
    assert found.maturity_probs.sum() == pytest.approx(1)
    np.testing.assert_allclose(found.stems[0], expected_stem, atol=1e-6)


@pytest.mark.parametrize("change", [{"classes": ["apple"]}, {"outputs": ["stem"]}, {"outputs": ["ripeness", "size"]}])
def test_a_change_that_would_do_nothing_is_refused(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        DetectorConfig(**PRESETS["compact"].model_dump() | change)


def test_colour_constancy_ignores_exposure_and_black_padding():
    module, color = ColorConstancy(), 0.2 + 0.6 * torch.rand(1, 3, 64, 64)
    wanted = module(color)[0]
    torch.testing.assert_close(module(0.35 * color)[0], wanted, atol=0.01, rtol=0)
    torch.testing.assert_close(module(torch.nn.functional.pad(color, (0, 64)))[0][..., :64], wanted, atol=0.01, rtol=0)


@pytest.mark.parametrize(("clear", "expected"), [(100, 600), (700, 900)])
def test_only_faint_boxes_are_limited_in_number(clear, expected):
    corners = np.mgrid[:30, :30].reshape(2, -1) / 30
    logits = np.where(np.arange(900) < clear, 2.0, np.linspace(-2, -4, 900))
    predictions = np.vstack([corners, corners + 0.02, logits, np.zeros((4, 900))]).astype(np.float32)
    scores = outputs.to_tomatoes(predictions, 0.01, (900, 900)).scores
    np.testing.assert_allclose(scores, 1 / (1 + np.exp(-logits[:expected])), rtol=1e-5)
