"""Options and helpers that several commands share."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from rich.console import Console
from rich.progress import track

from rgbd_perception.errors import PerceptionError
from rgbd_perception.settings import LaunchSettings

T = TypeVar("T")
Command = Callable[..., None]
DEFAULTS = LaunchSettings()
LARGEST_SIDE = 4096


def option(setting: str, *names: str) -> Any:
    """A command option with a setting's description."""
    return typer.Option(*names, help=LaunchSettings.model_fields[setting].description)


def with_options(*settings: str) -> Callable[[Command], Command]:
    """Gives a command an option for each of these settings, with its default. They arrive in its `**options`."""

    def as_parameter(name: str) -> inspect.Parameter:
        default = getattr(DEFAULTS, name)
        # Choices stay plain text here, so that the settings' own check gives the message for a wrong one.
        kind: Any = LaunchSettings.model_fields[name].annotation if default is None else type(default)
        annotation = Annotated[kind, option(name)]
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)

    def extend(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.kind != each.VAR_KEYWORD]
        command.__signature__ = inspect.Signature([*own, *map(as_parameter, settings)])  # type: ignore[attr-defined]
        return command

    return extend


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


def parse_classes(texts: list[str] | None) -> dict[str, list[str]]:
    """The values of `--class`."""
    if malformed := [text for text in texts or () if "=" not in text]:
        raise PerceptionError(f"--class {malformed[0]} must be like other=background,straw")
    return {name: ours.split(",") for name, ours in (text.rsplit("=", 1) for text in texts or ())}


def require_unused(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise PerceptionError(f"{folder} exists and is not empty: choose another --out, or delete it")
