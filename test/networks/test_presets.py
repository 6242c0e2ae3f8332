import pytest
import torch

from rgbd_perception.networks.checkpoint import ARCHITECTURES


@pytest.mark.parametrize("preset", ["compact", "paper"])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_forward_backward_and_export(name, preset):
    config = ARCHITECTURES[name].presets[preset]
    width, height = (64, 32) if config.keep_aspect else config.input_size
    step = config.depth_stride
    # Two ConvNeXt-L take 2 GB, so that preset is checked on shapes alone.
    with torch.device("meta" if (name, preset) == ("convnext_cmffm", "paper") else "cpu"):
        network = ARCHITECTURES[name].build(config).eval()
        inputs = (torch.rand(1, 3, height, width), torch.rand(1, 1, height // step, width // step))[
            : 1 if name == "hrgan" else 2
        ]
    outputs = network(*inputs)
    first = outputs if name == "convnext_cmffm" else outputs[0]
    (first.sum() + (0 if getattr(outputs, "cast", None) is None else outputs.cast.sum())).backward()
    assert [key for key, weight in network.named_parameters() if weight.grad is None] == []
    if not first.is_meta:
        assert first.isfinite().all()
        exported = torch.export.export(network, inputs).module()(*inputs)
        torch.testing.assert_close(exported if name == "convnext_cmffm" else exported[0], first)
    else:
        assert first.shape == (1, 3, height // 4, width // 4)


@pytest.mark.parametrize(
    ("source", "expected"), [((960, 540), (640, 352)), ((1920, 1080), (640, 352)), ((480, 640), (416, 544))]
)
def test_the_input_keeps_the_images_proportions(source, expected):
    assert ARCHITECTURES["rd_ssd"].presets["compact"].size_for(*source) == expected
