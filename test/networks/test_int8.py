import pytest
import torch
from torch import nn

from rgbd_perception.networks import int8


@pytest.mark.parametrize(("kernel", "groups"), [(1, 1), (3, 1), (3, 32)])
@pytest.mark.parametrize("signed", [False, True])
def test_a_huge_channel_costs_the_others_little_and_rounding_adds_no_bias(kernel, groups, signed):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(32, 32, kernel, groups=groups)).requires_grad_(False)
    x = torch.rand(4, 32, 40, 40) - 0.1 * signed
    x[:, 0] *= 200
    network[0].weight[0 if groups > 1 else (slice(None), 0)] /= 200
    with int8.measuring(network) as ranges:
        exact = network(x)
    error, coarse = (int8.rounded(network, each)(x) - exact for each in (ranges, {"0": -200.0 if signed else 200.0}))
    assert error.std() < 0.02 * exact.std((0, 2, 3)).mean() < coarse.std() / 10
    assert error.mean((0, 2, 3)).abs().max() < 5e-4
