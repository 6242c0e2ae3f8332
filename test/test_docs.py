"""The manual's commands and examples, run as written."""

import re
import shlex
from pathlib import Path

import pytest
import typer
from helpers import command

from rgbd_perception import cli
from rgbd_perception.networks.cards import read_card
from rgbd_perception.ros.launching.graph import describe_graph
from rgbd_perception.settings import LaunchSettings
from rgbd_perception.training.recipe import DataSource, Recipe

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.strip().startswith("rgbd-perception ")]


def run_commands(page):
    """With fewer frames and steps. test/ros starts the live graph; here its arguments are only checked."""
    for words in commands(page):
        if words[0] == "live":
            assert describe_graph(dict(word.split(":=") for word in words[1:]))
        else:
            assert command(*words, *{"simulate": ("--frames", 3), "train": ("--steps", 2)}.get(words[0], ())) == 0


def test_the_recordings_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_commands("docs/recordings.md")
    assert {"report.html", "overlay.mp4", "detections.jsonl"} <= {path.name for path in tmp_path.glob("results/*")}


def test_the_training_page(bag, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("monday", "tuesday"):
        (tmp_path / name).symlink_to(bag)
    (tmp_path / "recipe.yaml").write_text(blocks("docs/training.md", "yaml")[0])
    run_commands("docs/training.md")
    assert read_card(tmp_path / "runs/mine/rd_ssd.safetensors").steps


@pytest.mark.parametrize("page", ["docs/cameras.md", "docs/ros.md", "docs/robots.md"])
def test_live_commands(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    run_commands(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for name, *words in commands(page):
        assert typer.main.get_command(cli.app).commands[name].make_context(name, words)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_python_examples_run(shots):
    names = {"rgb": shots[0].frame.color, "depth_m": shots[0].frame.depth_m, "frames": [shot.frame for shot in shots]}
    for block in blocks("docs/python.md", "python"):
        exec(block, names)
    assert names["result"].tomatoes.located.any()
    assert len(names["targets"])


def test_every_launch_argument_is_documented_with_its_default():
    table = (ROOT / "docs/ros.md").read_text().split("| Argument |")[1]
    rows = re.findall(r"^\| (`.*?) \|(.*?)\|", table, re.MULTILINE)
    documented = {name: default.strip(" `") for names, default in rows for name in re.findall(r"`(\w+)`", names)}
    assert documented == {name: "" if value is None else str(value).lower() for name, value in LaunchSettings()}


def test_every_recipe_field_is_documented():
    text = (ROOT / "docs/training.md").read_text()
    assert [name for name in (*Recipe.model_fields, *DataSource.model_fields) if f"`{name}`" not in text] == []
