"""The one training loop. Run it again on the same folder and it goes on from its last save."""

from __future__ import annotations

import copy
import functools
import math
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cv2
import torch
from torch import nn

from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks.cards import Checkpoint, read_card
from rgbd_perception.networks.checkpoint import load_network, save_checkpoint
from rgbd_perception.networks.rd_ssd import RDSSD
from rgbd_perception.results import RICE_CLASSES
from rgbd_perception.training import precision, remembering
from rgbd_perception.training.batches import Batches
from rgbd_perception.training.cleaning import Cleaner
from rgbd_perception.training.mining import find_lures
from rgbd_perception.training.optimizers import MovingAverage, make_optimizers
from rgbd_perception.training.recipe import Recipe
from rgbd_perception.training.run_folder import RunFolder
from rgbd_perception.training.start import starting_point
from rgbd_perception.training.tasks import TASKS
from rgbd_perception.training.tasks.task import Batch, as_input
from rgbd_perception.training.validation import set_aside

SAVE_EVERY_S = 60
WARM_UP_SHARE = 0.03
CALIBRATION_BATCHES = 6
VALIDATIONS, FEWEST_STEPS_BETWEEN = 10, 50
STEPS_A_VALIDATION_BATCH, MOST_VALIDATION_BATCHES = 50, 24


class Training:
    def __init__(self, recipe: Recipe, folder: Path) -> None:
        self.recipe, self._folder, self.step = recipe, RunFolder(folder, recipe), 0
        self.weights = self._folder.weights
        state = self._folder.read_state()
        network, self._card, trained = starting_point(
            recipe, read_card(self.weights) if self.weights.exists() else None
        )
        self._first_steps, self._best_loss = self._card.steps, math.inf
        self._device = "cuda" if torch.cuda.is_available() else "cpu"
        cv2.setNumThreads(1)  # Crops are too small to share out, and its idle threads spin.
        classes = getattr(network.config, "classes", RICE_CLASSES)
        self.fine_tunes = trained and not recipe.changes.get("classes")
        """Whether the starting weights already do this job."""
        remembers = self.fine_tunes and recipe.remember

        def open_all(sources: Iterable[DataSource]) -> list[Dataset]:
            return [Dataset(source, TASKS[recipe.network].needs, classes) for source in sources]

        datasets = open_all(recipe.data)
        self.validation = open_all(recipe.validation) or set_aside(datasets)
        own_depth = any(dataset[0].frame.depth_m is not None for dataset in datasets if remembers)
        if remembers and (recipe.network != "convnext_cmffm" or classes == RICE_CLASSES):
            datasets += open_all(remembering.rehearsal(recipe, folder / "rehearsal"))
        credits = [dataset.source.credit or dataset.source.path.name for dataset in datasets]
        self._card.data = list(dict.fromkeys(self._card.data + credits))
        self._batches, self._held_out = (Batches(recipe, network.config, each) for each in (datasets, self.validation))
        self._batches.check()
        self._held_out.check()

        network.eval().to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        if isinstance(network, RDSSD) and trained:
            self._batches.mine(functools.partial(find_lures, network))
        self._task = TASKS[recipe.network](network, recipe)
        if remembers:
            self._task.original = precision.mixed_precision(copy.deepcopy(network), self._device)
        self._task.train().to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._clean = Cleaner(network.config, self._device) if self._task.follows_hrgan else None
        self._optimizers = make_optimizers(self._task, recipe)
        self._learning = [weight for weight in self._task.parameters() if weight.requires_grad]
        self._average = MovingAverage(network)
        self._held_still = remembering.depth_weights(network) if remembers and not own_depth else ()
        if remembers:
            remembering.keep_statistics(network)
        if self._task.mixed:
            self._task.predict = precision.mixed_precision(network, self._device)  # type: ignore[method-assign]
        if state:
            self.step, self._best_loss = state["step"], state.get("best_loss", math.inf)
            for name, part in self._parts().items():
                part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        return {"task": self._task, "average": self._average, **self._optimizers}

    def run(self) -> Iterator[float]:
        """Trains to the end, and yields the loss of each step."""
        last = self.recipe.steps
        workers = min(12, (os.cpu_count() or 1) - 1) if self._device == "cuda" else 0
        options: dict[str, Any] = {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}
        sums: Counter[str] = Counter()
        saved_at, saved_step = time.monotonic(), self.step
        if not self.step:
            self._save_state()  # A disk that cannot take it says so now, and weights never lie there without a state.
        for batch in torch.utils.data.DataLoader(self._batches, None, sampler=range(self.step, last), **options):
            terms = self._take_step(self._on_device(batch))
            sums.update(terms)
            validates = (
                bool(self.validation) and (last - self.step) % max(last // VALIDATIONS, FEWEST_STEPS_BETWEEN) == 0
            )
            if validates or self.step == last or time.monotonic() - saved_at > SAVE_EVERY_S:
                means = {name: total / (self.step - saved_step) for name, total in sums.items()}
                self._save(means | ({"validation": self._validation_loss()} if validates else {}))
                sums, saved_at, saved_step = Counter(), time.monotonic(), self.step
            yield sum(terms.values())

    def _take_step(self, batch: Batch) -> dict[str, float]:
        progress = (self.step + 1) / (self.recipe.steps + 1)
        schedule = min(progress / WARM_UP_SHARE, (1 + math.cos(math.pi * progress)) / 2)
        if self._task.original:
            schedule *= remembering.gentleness(self.step)
        terms = self._task(batch)
        loss = torch.stack(list(terms.values())).sum()
        for optimizer in self._optimizers.values():
            optimizer.zero_grad()
        loss.backward()
        for weight in self._held_still:
            weight.grad = None
        nn.utils.clip_grad_norm_(self._learning, 5.0)
        values = dict(zip(terms, torch.stack(list(terms.values())).tolist(), strict=True))
        if not math.isfinite(sum(values.values())):
            raise PerceptionError(f"the loss is not finite at step {self.step}: lower learning_rate")
        for optimizer in self._optimizers.values():
            for group in optimizer.param_groups:
                group["lr"] = self.recipe.learning_rate * group["factor"] * schedule
            optimizer.step()
        self._average.update()
        self.step += 1
        return values

    def _on_device(self, batch: Batch) -> Batch:
        batch = {key: value.to(self._device) for key, value in batch.items()}
        batch |= {key: as_input(batch[key]) for key in ("color", "clean") if key in batch}
        if self._clean:
            self._clean(batch)
        return batch

    def _validation_loss(self) -> float:
        """On the same crops each time."""
        count = min(1 + self.recipe.steps // STEPS_A_VALIDATION_BATCH, MOST_VALIDATION_BATCHES)
        return self._task.mean_loss(self._average.module, [self._on_device(self._held_out[n]) for n in range(count)])

    def _save(self, losses: dict[str, float]) -> None:
        """The weights are the best on the validation photos, or the latest until any have been validated."""
        if (loss := losses.get("validation", math.inf)) <= self._best_loss:
            self._best_loss, self._card.steps = loss, self._first_steps + self.step
            save_checkpoint(self.weights, self._average.module, self._card)
        if self.step == self.recipe.steps:
            self._calibrate()
        self._save_state()  # Last, so that a run counts as finished only once its weights are there.
        self._folder.log({"step": self.step} | {name: round(loss, 5) for name, loss in losses.items()})

    def _calibrate(self) -> None:
        best = Checkpoint.open(self.weights, self.recipe.network)
        network = load_network(best).to(self._device, memory_format=torch.channels_last)
        batches = [self._on_device(self._batches[step]) for step in range(min(CALIBRATION_BATCHES, self.step))]
        best.card.int8_ranges = precision.int8_ranges(self._task, network, batches)
        save_checkpoint(self.weights, network, best.card)

    def _save_state(self) -> None:
        state = {name: part.state_dict() for name, part in self._parts().items()}
        self._folder.write_state(state | {"step": self.step, "best_loss": self._best_loss})
