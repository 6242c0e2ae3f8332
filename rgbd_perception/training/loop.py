"""The one training loop. Run it again on the same folder and it goes on from its last save."""

from __future__ import annotations

import functools
import json
import math
import os
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks.cards import Card, Checkpoint, NetworkConfig, read_card
from rgbd_perception.networks.checkpoint import ARCHITECTURES, load_network, save_checkpoint
from rgbd_perception.networks.rd_ssd import RDSSD
from rgbd_perception.resources import weights_path
from rgbd_perception.training import precision
from rgbd_perception.training.batches import Batches
from rgbd_perception.training.cleaning import Cleaner
from rgbd_perception.training.mining import find_lures
from rgbd_perception.training.optimizers import MovingAverage, make_optimizers
from rgbd_perception.training.recipe import Recipe
from rgbd_perception.training.tasks import TASKS
from rgbd_perception.training.tasks.task import Batch
from rgbd_perception.yaml_files import validated

SAVE_EVERY_S = 60
WARM_UP_SHARE = 0.03
CALIBRATION_BATCHES = 12


def _starting_point(recipe: Recipe, begun: Card | None) -> tuple[NetworkConfig, dict[str, torch.Tensor], Card]:
    """The configuration, any weights to start from, and their card with this recipe's data and terms added.

    A run that has `begun` keeps its configuration, whatever has become of the preset or the shipped weights since.
    """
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
    card.config, card.int8_ranges = changed.model_dump(mode="json"), {}
    card.data = list(dict.fromkeys(card.data + [source.credit or source.path.name for source in recipe.data]))
    card.terms = " ".join(dict.fromkeys(filter(None, (card.terms, recipe.terms))))
    return changed, weights, card


def _identity(recipe: Recipe) -> str:
    """The recipe without its data's location, which may change between sittings."""
    return recipe.model_dump_json(exclude={"data": {"__all__": {"path", "depth", "stems"}}})


class Training:
    """Leaves NETWORK.safetensors, log.jsonl and the resumable state.pt in `folder`."""

    def __init__(self, recipe: Recipe, folder: Path) -> None:
        self.recipe, self.folder, self.step = recipe, folder, 0
        self.weights = folder / f"{recipe.network}.safetensors"
        state = self._saved_state()
        config, weights, self._card = _starting_point(
            recipe, read_card(self.weights) if self.weights.exists() else None
        )
        self._first_steps = self._card.steps
        self._batches = Batches(recipe, config)
        self._batches.check()
        torch.manual_seed(recipe.seed)
        network = ARCHITECTURES[recipe.network].build(config, pretrained=recipe.start == "imagenet")
        own = network.state_dict()  # A layer whose shape the recipe changes starts afresh.
        network.load_state_dict(
            own | {key: w for key, w in weights.items() if key in own and w.shape == own[key].shape}
        )
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        if isinstance(network, RDSSD) and weights:
            self._batches.mine(functools.partial(find_lures, network.eval().to(self._device)))
        self._task = TASKS[recipe.network](network, recipe).train()
        self._clean = Cleaner(config, self._device) if self._task.follows_hrgan else None
        self._task.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimizers = make_optimizers(self._task, recipe)
        self._average = MovingAverage(network)
        if self._task.mixed:
            self._task.predict = precision.mixed_precision(network, self._device)  # type: ignore[method-assign]
        if state:
            self.step = state["step"]
            for name, part in self._parts().items():
                part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        return {"task": self._task, "average": self._average, **self._optimizers}

    def _saved_state(self) -> dict[str, Any] | None:
        path = self.folder / "state.pt"
        if not path.is_file():
            if self.weights.exists():
                raise PerceptionError(f"{self.weights} exists and would be overwritten: choose another folder")
            return None
        state = torch.load(path, map_location="cpu", weights_only=True)
        saved = json.loads(state["recipe"])
        saved["data"] = [source | {"path": "."} for source in saved["data"]]
        if _identity(Recipe.model_validate(saved)) != _identity(self.recipe):
            raise PerceptionError(f"{self.folder} holds a run of a different recipe: choose another folder")
        return state

    def run(self) -> Iterator[float]:
        """Trains to the end, and yields the loss of each step."""
        recipe = self.recipe
        workers = min(12, (os.cpu_count() or 1) - 1) if self._device == "cuda" else 0
        steps = range(self.step, recipe.steps)
        sums: Counter[str] = Counter()
        saved_at, saved_step = time.monotonic(), self.step
        options: dict[str, Any] = {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}
        for batch in torch.utils.data.DataLoader(self._batches, batch_size=None, sampler=steps, **options):
            progress = (self.step + 1) / (recipe.steps + 1)
            schedule = min(progress / WARM_UP_SHARE, (1 + math.cos(math.pi * progress)) / 2)
            terms = self._task(self._on_device(batch))
            loss = torch.stack(list(terms.values())).sum()
            if not loss.isfinite():
                raise PerceptionError(f"the loss is not finite at step {self.step}: lower learning_rate")
            self._task.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self._task.parameters(), 5.0)
            for optimizer in self._optimizers.values():
                for group in optimizer.param_groups:
                    group["lr"] = recipe.learning_rate * group["factor"] * schedule
                optimizer.step()
            self._average.update()
            self.step += 1
            sums.update({name: term.item() for name, term in terms.items()})
            if self.step == recipe.steps:
                samples = [self._on_device(self._batches[step]) for step in range(min(CALIBRATION_BATCHES, self.step))]
                self._card.int8_ranges = precision.int8_ranges(self._task, self._average.module, samples)
            if self.step == recipe.steps or time.monotonic() - saved_at > SAVE_EVERY_S:
                self._save({name: round(total / (self.step - saved_step), 5) for name, total in sums.items()})
                sums, saved_at, saved_step = Counter(), time.monotonic(), self.step
            yield loss.item()

    def _on_device(self, batch: Batch) -> Batch:
        batch = [{key: value.to(self._device) for key, value in item.items()} for item in batch]
        return self._clean(batch) if self._clean else batch

    def _save(self, mean_losses: dict[str, float]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        state = {name: part.state_dict() for name, part in self._parts().items()}
        partial = self.folder / "state.partial"
        torch.save(state | {"step": self.step, "recipe": _identity(self.recipe)}, partial)
        if self.step < self.recipe.steps:
            partial.replace(self.folder / "state.pt")
        self._card.steps = self._first_steps + self.step
        save_checkpoint(self.weights, self._average.module, self._card)
        if self.step == self.recipe.steps:  # A run counts as finished only once its last weights are there.
            partial.replace(self.folder / "state.pt")
        with (self.folder / "log.jsonl").open("a") as log:
            print(json.dumps({"step": self.step, **mean_losses}), file=log)
