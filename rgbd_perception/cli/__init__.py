"""The `rgbd-perception` command. Each command imports what is heavy only when it runs."""

from __future__ import annotations

import logging
import sys

import typer

from rgbd_perception.cli import bench, demo, doctor, evaluate, live, run, simulate, train
from rgbd_perception.errors import PerceptionError

app = typer.Typer(
    help="RGB-D perception for harvesting robots.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    live.live,
    run.run,
    simulate.simulate,
    train.train,
    evaluate.evaluate,
    bench.bench,
    doctor.doctor,
):
    app.command()(command)


def main() -> None:
    logging.basicConfig(format="warning: %(message)s")
    try:
        app(prog_name="rgbd-perception")
    except (PerceptionError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
