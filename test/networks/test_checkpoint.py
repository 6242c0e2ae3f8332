import pytest
import torch
from safetensors.torch import save_file

from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks.checkpoint import ARCHITECTURES, Card, load_checkpoint, read_card, save_checkpoint
from rgbd_perception.networks.hrgan import HRGAN, PRESETS
from rgbd_perception.resources import resource, shipped_weights


def test_a_checkpoint_rebuilds_its_own_architecture(tmp_path):
    network = HRGAN(PRESETS["compact"].model_copy(update={"width": 5, "steps": 3})).eval()
    save_checkpoint(
        tmp_path / "w", network, Card(network="hrgan", preset="compact", config=network.config.model_dump())
    )
    color = torch.rand(1, 3, 32, 32)
    torch.testing.assert_close(load_checkpoint(tmp_path / "w", "hrgan")(color), network(color), atol=0.02, rtol=0)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_shipped_weights_describe_themselves_and_have_a_card(name):
    card = read_card(shipped_weights(name))
    assert (card.format_version, card.network, card.preset) == (1, name, "compact")
    assert "Non-commercial" in card.terms
    assert card.data
    assert f"{card.steps:,} steps" in resource(f"models/{name}.md").read_text()


def test_bad_files_are_named(tmp_path):
    (tmp_path / "short").write_bytes(shipped_weights("hrgan").read_bytes()[:-100])
    save_file({"x": torch.ones(1)}, tmp_path / "foreign")
    save_checkpoint(tmp_path / "newer", torch.nn.ReLU(), Card(format_version=2, network="hrgan", preset="", config={}))
    for path, message in [
        (tmp_path / "absent", "absent does not exist"),
        (tmp_path / "short", "short is damaged"),
        (tmp_path / "foreign", "not an rgbd_perception checkpoint"),
        (tmp_path / "newer", "from a newer"),
        (shipped_weights("rd_ssd"), "holds rd_ssd, where hrgan is needed"),
    ]:
        with pytest.raises(PerceptionError, match=message):
            load_checkpoint(path, "hrgan")
