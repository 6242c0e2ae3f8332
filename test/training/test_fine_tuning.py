import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import command, load, read_lines

from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.errors import PerceptionError
from rgbd_perception.image_files import write_image
from rgbd_perception.networks.cards import read_card
from rgbd_perception.resources import weights_path
from rgbd_perception.training import loop, remembering
from rgbd_perception.training.comparison import Row, compare, to_table
from rgbd_perception.training.recipe import Recipe
from rgbd_perception.training.validation import set_aside


@pytest.fixture(scope="module")
def plain_boxes(shots, tmp_path_factory):
    """As most users label: no depth, no occlusion flags and no stems."""
    folder = tmp_path_factory.mktemp("plain")
    (folder / "labels").mkdir()
    (folder / "classes.txt").write_text("immature\nsemi_mature\nmature\n")
    for shot in shots[:7]:
        write_image(folder / f"images/{shot.frame.name}.jpg", shot.frame.color)
        corners = shot.truth.tomatoes.boxes_xyxy.reshape(-1, 2, 2) / shot.frame.size
        rows = np.column_stack([shot.truth.tomatoes.maturities, corners.mean(axis=1), np.ptp(corners, axis=1)])
        np.savetxt(folder / f"labels/{shot.frame.name}.txt", rows[shot.truth.hidden < 0.6], "%d %f %f %f %f")
    return folder


def recipe(path, **changes):
    return Recipe(**{"network": "rd_ssd", "steps": 4, "batch": 2, "crop": 64, "data": [{"path": path}]} | changes)


def test_validation_photos_train_nothing_even_where_a_data_set_is_listed_twice(plain_boxes):
    twice = [Dataset(DataSource(path=plain_boxes, zoom=zoom), "fruit") for zoom in ((1, 1), (2, 2))]
    (aside,) = set_aside(twice)
    assert [photo.stem for photo in aside.photos] == ["000006"]
    assert all(len(each) == 6 and aside.photos[0] not in each.photos for each in twice)


def test_plain_boxes_cost_neither_depth_nor_pick_targets(plain_boxes, tmp_path):
    training = loop.Training(recipe(plain_boxes, steps=16, batch=4, crop=128), tmp_path)
    list(training.run())
    before, after = (load(path).state_dict() for path in (weights_path("", "rd_ssd"), training.weights))
    changed = [name for name in before if not torch.equal(before[name], after[name])]
    assert changed and not [name for name in changed if name.startswith("depth") or "running" in name]
    rows = {row.name.split(" (")[0]: row for row in compare("rd_ssd", "", str(training.weights), training.validation)}
    assert rows["ripe fruit offered"].after >= 0.9 * rows["ripe fruit offered"].before > 0
    assert rows["wrong pick targets"].after == 0 and rows["fruit AP50"].after > 0.8


def test_the_weights_are_the_best_that_were_validated(plain_boxes, tmp_path, monkeypatch):
    losses = iter([3.0, 1.0, 2.0, 4.0])
    monkeypatch.setattr(loop, "FEWEST_STEPS_BETWEEN", 1)
    monkeypatch.setattr(loop.Training, "_validation_loss", lambda _: next(losses))
    monkeypatch.setattr(remembering, "has_simulator", lambda: False)
    list(loop.Training(recipe(plain_boxes), tmp_path).run())
    assert read_card(tmp_path / "rd_ssd.safetensors").steps == read_card(weights_path("", "rd_ssd")).steps + 2
    assert [line["validation"] for line in read_lines(tmp_path / "log.jsonl")] == [3, 1, 2, 4]


def test_what_got_worse_is_said_first():
    rows = [Row("AP", 0.5, 0.7, -0.02), Row("false fruit", 0.1, 0.9, 0.25), Row("offers", 40, 38, -4)]
    assert to_table(rows).splitlines()[0].startswith("WORSE") and to_table(rows).count("WORSE") == 1
    assert "false fruit" in to_table(rows).splitlines()[0]


@pytest.fixture
def released_run(tmp_path):
    """One step of three, as format version 1 saved it."""
    for kind, level in (("color", 135), ("clean", 120)):
        write_image(tmp_path / f"frames/{kind}/a.png", np.full((64, 64, 3), level, np.uint8))
    run = shutil.copytree(Path(__file__).with_name("released"), tmp_path / "run")
    return "train", run / "recipe.yaml", "--data", tmp_path, "--out", run


def test_a_released_run_goes_on(released_run, tmp_path):
    assert command(*released_run) == 0
    assert [line["step"] for line in read_lines(tmp_path / "run/log.jsonl")] == [1, 3]


def test_a_full_disk_is_one_message_and_the_last_save_survives(released_run, tmp_path, capsys):
    saved, limits = (tmp_path / "run/state.pt").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(saved) // 2, limits[1]))
    try:
        assert command(*released_run) == 2
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "state.pt cannot be written" in capsys.readouterr().err
    assert (tmp_path / "run/state.pt").read_bytes() == saved
    assert command(*released_run) == 0


@pytest.mark.parametrize("kept", [0, 4, 30_000])
def test_a_cut_state_is_named(released_run, plain_boxes, tmp_path, kept):
    state = tmp_path / "run/state.pt"
    state.write_bytes(state.read_bytes()[:kept])
    with pytest.raises(PerceptionError, match=r"state\.pt is damaged"):
        loop.Training(recipe(plain_boxes), state.parent)
