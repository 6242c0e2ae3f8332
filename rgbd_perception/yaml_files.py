"""Reading the YAML files that users write, with errors that name the file and the field."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from rgbd_perception.errors import PerceptionError

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], values: Any, origin: object) -> Model:
    if not isinstance(values, Mapping):
        raise PerceptionError(f"{origin} holds no `name: value` lines")
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults = (" ".join([*map(str, fault["loc"]), f"({fault['msg']})"]) for fault in error.errors())
        raise PerceptionError(f"{origin}: {'; '.join(faults)}") from None


def read_yaml(path: Path) -> Any:
    if not path.is_file():
        raise PerceptionError(f"{path} does not exist")
    try:
        with path.open("rb") as file:
            return yaml.safe_load(file)
    except yaml.YAMLError as error:
        raise PerceptionError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def read_model(model: type[Model], path: Path) -> Model:
    return validated(model, read_yaml(path), path)
