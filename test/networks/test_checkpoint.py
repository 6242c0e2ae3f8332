from pathlib import Path

import pytest
import torch
from helpers import load
from safetensors.torch import save_file

from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks.cards import Card, Checkpoint, read_card
from rgbd_perception.networks.checkpoint import save_checkpoint
from rgbd_perception.networks.hrgan import HRGAN, PRESETS
from rgbd_perception.resources import resource, weights_path


def test_a_checkpoint_rebuilds_its_own_architecture(tmp_path):
    network = HRGAN(PRESETS["compact"].model_copy(update={"width": 5, "steps": 3})).eval()
    save_checkpoint(
        tmp_path / "w", network, Card(network="hrgan", preset="compact", config=network.config.model_dump())
    )
    color = torch.rand(1, 3, 32, 32)
    torch.testing.assert_close(load(tmp_path / "w")(color), network(color), atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("name", "commercial"), [("hrgan", True), ("convnext_cmffm", False), ("rd_ssd", False), ("rd_ssd_permissive", True)]
)
def test_shipped_weights_describe_themselves_and_have_a_card(name, commercial):
    card = read_card(resource(f"models/{name}.safetensors"))
    assert card.preset == "compact"
    assert card.int8_ranges
    assert card.terms.startswith("Commercial use allowed" if commercial else "Non-commercial")
    free = ("rgbd_perception", "Tomato Detection", "Wu,", "American Sign Language")
    assert commercial == all(credit.startswith(free) for credit in card.data)
    assert f"{card.steps:,} steps" in resource(f"models/{name}.md").read_text()


def test_a_checkpoint_of_the_first_release_gives_what_it_gave():
    network = load(Path(__file__).with_name("released") / "hrgan-0.1.0.safetensors")
    color = torch.tensor([0.8, 0.15, 0.1]).view(1, 3, 1, 1).repeat(1, 1, 32, 32)
    color[..., 14:18, 14:18] = 0.9
    assert network(color)[0].sum((0, 2, 3)).tolist() == pytest.approx([30.0155, 5.5853], rel=1e-3)


def test_bad_files_are_named(tmp_path):
    (tmp_path / "short").write_bytes(weights_path("", "hrgan").read_bytes()[:-100])
    save_file({"x": torch.ones(1)}, tmp_path / "foreign")
    save_checkpoint(tmp_path / "newer", torch.nn.ReLU(), Card(format_version=3, network="hrgan", preset="", config={}))
    for path, message in [
        (tmp_path / "absent", "absent does not exist"),
        (tmp_path / "short", "short is damaged"),
        (tmp_path / "foreign", "not an rgbd_perception checkpoint"),
        (tmp_path / "newer", "from a newer"),
        (weights_path("", "rd_ssd"), "holds rd_ssd, where hrgan is needed"),
    ]:
        with pytest.raises(PerceptionError, match=message):
            Checkpoint.open(path, "hrgan")
