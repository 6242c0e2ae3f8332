import math

import pytest
import torch

from rgbd_perception.networks.hrgan import HRGAN, PRESETS, ConvLSTM, apply_correction
from rgbd_perception.networks.outputs import PAST_WHITE, to_clean


def sigmoid(x):
    return 1 / (1 + math.exp(-x))


def test_conv_lstm_against_worked_values():
    lstm = ConvLSTM(1).requires_grad_(False)
    lstm.from_input.weight[:, 0, 1, 1] = torch.tensor([0.1, 0.2, 0.3, 0.4])  # i, f, c, o
    lstm.from_hidden.weight[:, 0, 1, 1] = torch.tensor([0.5, 0.6, 0.7, 0.8])
    lstm.from_input.bias[:] = torch.tensor([0.0, 1.0, -1.0, 0.5])
    lstm.w_ci.fill_(0.25), lstm.w_cf.fill_(-0.5), lstm.w_co.fill_(2)
    x, h, c = (torch.full((1, 1, 1, 1), value) for value in (2.0, 0.5, -1.0))
    cell = sigmoid(0.4 + 0.3 + 0.5 + 1) * -1 + sigmoid(0.2 + 0.25 - 0.25) * math.tanh(0.6 + 0.35 - 1)
    hidden = sigmoid(0.8 + 0.4 + 2 * cell + 0.5) * math.tanh(cell)  # The output gate peeps at the new cell.
    assert [value.item() for value in lstm(x, (h, c))] == pytest.approx([hidden, cell], rel=1e-5)
    torch.testing.assert_close(lstm(x, None), lstm(x, (0 * h, 0 * c)))


@pytest.mark.parametrize(("preset", "steps"), [("paper", 4), ("compact", 2)])
def test_the_mask_starts_at_a_half_and_is_refined_each_step(preset, steps):
    network, seen = HRGAN(PRESETS[preset]), []
    network.from_mask.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    masks = network(torch.rand(1, 3, 32, 32))[1]
    assert len(masks) == steps
    assert (seen[0] == 0.5).all()
    assert all(fed is made for fed, made in zip(seen[1:], masks, strict=True))


def test_a_coarse_correction_takes_out_a_fine_highlight_and_nothing_else():
    matte = torch.tensor([0.6, 0.2, 0.1]).view(1, 3, 1, 1).repeat(1, 1, 64, 64)
    color = matte.clone()
    color[..., 30:32, 30:32] = matte[..., :2, :2].lerp(torch.tensor(PAST_WHITE), 0.4)
    correction = torch.tensor([1, 0.1]).view(1, 2, 1, 1).repeat(1, 1, 4, 4)
    torch.testing.assert_close(apply_correction(color, correction), matte)
    assert torch.equal(apply_correction(color, 0 * correction), color)


def test_the_clean_image_is_what_the_networks_see():
    torch.manual_seed(0)
    color, correction = torch.randint(256, (45, 70, 3), dtype=torch.uint8), torch.rand(2, 8, 12) * 0.6
    seen = apply_correction(color.permute(2, 0, 1)[None] / 255, correction[None])[0].permute(1, 2, 0).clamp(0, 1) * 255
    assert (torch.from_numpy(to_clean(color.numpy(), correction.numpy())) - seen).abs().max() <= 3.5
