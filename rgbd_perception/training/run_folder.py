"""The files of a training run: NETWORK.safetensors, log.jsonl and the resumable state.pt."""

from __future__ import annotations

import io
import json
from pathlib import Path
from typing import Any

import torch

from rgbd_perception.errors import PerceptionError
from rgbd_perception.networks.checkpoint import write_whole
from rgbd_perception.training.recipe import Recipe

LOCATIONS = {"__all__": {"path", "depth", "stems"}}


def _identity(recipe: Recipe) -> str:
    """The recipe without its data's location, which may change between sittings."""
    return recipe.model_dump_json(exclude={"data": LOCATIONS, "validation": LOCATIONS})


class RunFolder:
    def __init__(self, path: Path, recipe: Recipe) -> None:
        self.path, self._recipe = path, recipe
        self.weights, self._state = path / f"{recipe.network}.safetensors", path / "state.pt"

    def read_state(self) -> dict[str, Any] | None:
        if not self._state.is_file():
            if self.weights.exists():
                raise PerceptionError(f"{self.weights} exists and would be overwritten: choose another folder")
            return None
        try:
            state = torch.load(self._state, map_location="cpu", weights_only=True)
            saved = json.loads(state["recipe"])
        except Exception:  # The archive and the unpickler have errors of their own.
            raise PerceptionError(
                f"{self._state} is damaged: train into another folder, with `start: {self.weights}` to go on from there"
            ) from None
        for key in ("data", "validation"):
            saved[key] = [source | {"path": "."} for source in saved.get(key, ())]
        if _identity(Recipe.model_validate(saved)) != _identity(self._recipe):
            raise PerceptionError(f"{self.path} holds a run of a different recipe: choose another folder")
        return state

    def write_state(self, state: dict[str, Any]) -> None:
        content = io.BytesIO()
        torch.save(state | {"recipe": _identity(self._recipe)}, content)
        self.path.mkdir(parents=True, exist_ok=True)
        write_whole(self._state, content.getvalue())

    def log(self, line: dict[str, float]) -> None:
        with (self.path / "log.jsonl").open("a") as log:
            print(json.dumps(line), file=log)
