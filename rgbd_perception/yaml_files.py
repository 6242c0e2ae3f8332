"""Reading the YAML files that users write, with errors that name the file and the field."""

from __future__ import annotations

import codecs
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from rgbd_perception.errors import PerceptionError

Model = TypeVar("Model", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """Also reads OpenCV's tagged matrices, as the mappings that they are."""


_Loader.add_multi_constructor(
    "tag:yaml.org,2002:opencv-", lambda loader, _, node: loader.construct_mapping(node, deep=True)
)
OPENCV_HEADER = re.compile(r"\A%YAML[: ]1\.\d.*")
"""OpenCV's first line, which is not valid YAML."""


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
        data = path.read_bytes()
        text = data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
        return yaml.load(OPENCV_HEADER.sub("", text), _Loader)
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise PerceptionError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def read_model(model: type[Model], path: Path) -> Model:
    return validated(model, read_yaml(path), path)
