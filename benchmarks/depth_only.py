"""Saves the shipped detector with its colour branch silenced, to score depth alone: `python depth_only.py FILE`."""

import sys
from pathlib import Path

from rgbd_perception.networks.cards import Checkpoint
from rgbd_perception.networks.checkpoint import load_network, save_checkpoint
from rgbd_perception.networks.outputs import FRUIT
from rgbd_perception.resources import weights_path

shipped = Checkpoint.open(weights_path("shipped", "rd_ssd"), "rd_ssd")
network = load_network(shipped).requires_grad_(False)
for _, head in network.color.heads:
    head.bias[FRUIT :: network.config.channels] = -50
card = shipped.card.model_copy(update={"config": shipped.card.config | {"color_veto": None}})
save_checkpoint(Path(sys.argv[1]), network, card)
