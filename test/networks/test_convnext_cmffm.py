import math

import pytest
import torch
from torch import nn

from rgbd_perception.networks.common import encode_depth
from rgbd_perception.networks.convnext_cmffm import CMFFM, PRESETS


def test_cmffm_against_worked_values():
    """One channel, one pixel: colour 2, depth 4. The gates are set to W1 = 0.5, W2 = 0.75, and Ws = 0.75 and 0.25."""
    module = CMFFM(channels=1, fused_channels=1, reduction=1).requires_grad_(False)
    for conv in (m for m in module.modules() if isinstance(m, nn.Conv2d)):
        conv.weight.zero_(), conv.bias.zero_()
    for mlp in (module.color_mlp, module.depth_mlp):
        mlp[2].bias[1] = math.log(3)
    module.spatial[2].bias[:] = torch.tensor([math.log(3), -math.log(3)])
    module.fuse[0].weight.fill_(1), module.fuse[2].weight.fill_(2), module.shortcut.weight.fill_(-1)
    color, depth, fused = module(torch.full((1, 1, 1, 1), 2.0), torch.full((1, 1, 1, 1), 4.0))
    assert color.item() == pytest.approx(2 + 0.5 * (0.5 * 0.5 * 2 + 0.5 * 0.75 * 4) + 0.5 * 0.75 * 2)  # 3.75
    assert depth.item() == pytest.approx(4 + 0.5 * (0.5 * 0.5 * 4 + 0.5 * 0.75 * 2) + 0.5 * 0.25 * 4)  # 5.375
    assert fused.item() == pytest.approx(2 * 9.125 - 9.125)


def test_cmffm_is_the_papers_equations_as_written():
    torch.manual_seed(0)
    m = CMFFM(channels=6, fused_channels=4, reduction=2).requires_grad_(False)
    for value, weight in zip((0.3, 0.7, 0.9, 0.2), (m.lambda_c1, m.lambda_c2, m.lambda_c, m.lambda_s), strict=True):
        weight.fill_(value)
    rgb, depth = torch.randn(2, 2, 6, 5, 7)
    pools = nn.AdaptiveMaxPool2d(1), nn.AdaptiveAvgPool2d(1)
    w_rgb = m.color_mlp(torch.cat([pool(rgb) for pool in pools], 1)).sigmoid().split(6, 1)
    w_depth = m.depth_mlp(torch.cat([pool(depth) for pool in pools], 1)).sigmoid().split(6, 1)
    z = m.spatial(torch.cat([rgb, depth], 1)).sigmoid()
    rgb_out = rgb + 0.9 * (0.3 * w_rgb[0] * rgb + 0.7 * w_rgb[1] * depth) + 0.2 * z[:, :1] * rgb
    depth_out = depth + 0.9 * (0.3 * w_depth[0] * depth + 0.7 * w_depth[1] * rgb) + 0.2 * z[:, 1:] * depth
    both = torch.cat([rgb_out, depth_out], 1)
    torch.testing.assert_close(m(rgb, depth), (rgb_out, depth_out, m.fuse(both) + m.shortcut(both)))


def test_the_paper_preset_has_the_papers_sizes():
    paper = PRESETS["paper"]
    assert paper.color_blocks == paper.depth_blocks == (3, 3, 27, 3)
    assert (paper.widths[0], paper.decoder_width) == (192, 256)


def test_a_hole_is_zero_in_every_depth_channel_and_relief_ignores_range():
    depth_m = 1 + 0.02 * torch.rand(1, 1, 16, 16)
    depth_m[..., 4:12, 4:12] = 0
    near, far = encode_depth(depth_m), encode_depth(depth_m + (depth_m > 0))
    assert (near[..., 4:12, 4:12] == 0).all()
    torch.testing.assert_close(near[:, 2], far[:, 2], atol=1e-3, rtol=0)
