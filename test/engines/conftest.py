import pytest
import torch

from rgbd_perception.networks.cards import Card, Checkpoint
from rgbd_perception.networks.checkpoint import ARCHITECTURES, save_checkpoint
from rgbd_perception.pipeline import open_networks
from rgbd_perception.settings import PipelineSettings


class LikeAGpu(torch.overrides.TorchFunctionMode):
    """FP16 in and out of each convolution, with sums in FP32. Most CPUs take minutes over FP16 ones of their own."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        if getattr(function, "__name__", "").startswith("conv2d") and arguments[0].dtype == torch.float16:
            return function(*(a.float() if torch.is_tensor(a) else a for a in arguments), **options or {}).half()
        return function(*arguments, **options or {})


@pytest.fixture
def like_a_gpu():
    return LikeAGpu()


@pytest.fixture(scope="session")
def networks():
    return open_networks(PipelineSettings())


@pytest.fixture
def untrained(tmp_path):
    def checkpoint(name, preset, **changes):
        torch.manual_seed(0)
        config, path = ARCHITECTURES[name].presets[preset].model_copy(update=changes), tmp_path / "untrained"
        card = Card(network=name, preset=preset, config=config.model_dump(mode="json"))
        save_checkpoint(path, ARCHITECTURES[name].build(config), card)
        return Checkpoint.open(path, name)

    return checkpoint
