"""Options and helpers that several commands share."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from rich.console import Console
from rich.progress import track

from rgbd_perception.errors import PerceptionError
from rgbd_perception.settings import LaunchSettings

T = TypeVar("T")
DEFAULTS = LaunchSettings()
LARGEST_SIDE = 4096


def option(setting: str, *names: str) -> Any:
    """A command option with a setting's description."""
    return typer.Option(*names, help=LaunchSettings.model_fields[setting].description)


Crops = Annotated[str, option("crops")]
Engine = Annotated[str, option("engine")]
HighlightRemoval = Annotated[bool, option("highlight_removal")]


def progress(items: Iterable[T], description: str, total: int, completed: int = 0) -> Iterable[T]:
    console = Console(stderr=True)
    return track(items, description, total, completed, console=console, transient=True, disable=not console.is_terminal)


def parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)x(\d+)", text)
    if not match or not all(32 <= int(side) <= LARGEST_SIDE for side in match.groups()):
        raise PerceptionError(f"size '{text}' must be like 960x540, with sides from 32 to {LARGEST_SIDE}")
    return int(match[1]), int(match[2])


def require_unused(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise PerceptionError(f"{folder} exists and is not empty: choose another --out, or delete it")
