"""The network that a run begins with."""

from __future__ import annotations

from typing import NamedTuple

import torch

from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks.cards import FORMAT_VERSION, Card, Checkpoint
from rgbd_perception.networks.checkpoint import ARCHITECTURES, load_network
from rgbd_perception.networks.common import Network
from rgbd_perception.resources import weights_path
from rgbd_perception.training.recipe import Recipe
from rgbd_perception.yaml_files import validated


class Start(NamedTuple):
    network: Network
    card: Card
    """With the recipe's terms added."""
    trained: bool
    """Whether every layer comes from a checkpoint."""


def starting_point(recipe: Recipe, begun: Card | None) -> Start:
    """A run that has `begun` keeps its configuration, whatever becomes of the preset or the shipped weights."""
    architecture = ARCHITECTURES[recipe.network]
    if recipe.preset not in architecture.presets:
        raise PerceptionError(f"preset '{recipe.preset}' is not one of {', '.join(architecture.presets)}")
    config, weights = architecture.presets[recipe.preset].model_dump(), {}
    card = Card(network=recipe.network, preset=recipe.preset, config={})
    if recipe.start not in ("imagenet", "scratch"):
        path = weights_path(recipe.start, recipe.network)
        start = Checkpoint.open(path, recipe.network)
        weights, card = load_network(start).state_dict(), start.card
        if card.preset != recipe.preset:
            raise PerceptionError(
                f"{path} is a {card.preset} network, but the recipe asks for {recipe.preset}: set `start: imagenet`"
            )
        config = card.config
    config = begun.config if begun else config
    changed = validated(architecture.config_type, config | recipe.changes, "the recipe's changes")
    card.format_version, card.config, card.int8_ranges = FORMAT_VERSION, changed.model_dump(mode="json"), {}
    card.terms = " ".join(dict.fromkeys(filter(None, (card.terms, recipe.terms))))

    torch.manual_seed(recipe.seed)
    network = architecture.build(changed, pretrained=recipe.start == "imagenet")
    own = network.state_dict()  # A layer whose shape the recipe changes starts afresh.
    fitting = {key: weight for key, weight in weights.items() if key in own and weight.shape == own[key].shape}
    network.load_state_dict(own | fitting)
    return Start(network, card, trained=len(fitting) == len(own))
