import re
from pathlib import Path

import pytest
import yaml

from rgbd_perception.settings import LaunchSettings
from rgbd_perception.training.recipe import Recipe

ROOT = Path(__file__).parents[1]


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


def test_every_launch_argument_is_documented_with_its_default():
    table = (ROOT / "docs/ros.md").read_text().split("| Argument |")[1]
    rows = re.findall(r"^\| (`.*?) \|(.*?)\|", table, re.MULTILINE)
    documented = {name: default.strip(" `") for names, default in rows for name in re.findall(r"`(\w+)`", names)}
    assert documented == {name: str(value).lower() for name, value in LaunchSettings()}


def test_the_python_example_runs(shots):
    names = {"rgb": shots[0].frame.color, "depth_m": shots[0].frame.depth_m}
    exec(example("recordings.md", "python"), names)
    assert names["result"].tomatoes.located.any()


def test_the_example_recipe_is_valid():
    assert Recipe(**yaml.safe_load(example("training.md", "yaml"))).start == "shipped"


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*.md"))],
    ids=lambda p: p.name,
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
