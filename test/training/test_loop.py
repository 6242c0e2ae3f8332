import itertools
import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
import yaml
from helpers import command, load, read_lines
from safetensors.torch import load_file

from rgbd_perception.errors import PerceptionError
from rgbd_perception.image_files import read_color, write_image
from rgbd_perception.networks.cards import read_card
from rgbd_perception.networks.checkpoint import ARCHITECTURES
from rgbd_perception.resources import resource
from rgbd_perception.training import loop
from rgbd_perception.training.optimizers import orthogonalized
from rgbd_perception.training.recipe import Recipe
from rgbd_perception.training.tasks import highlights as tasks
from rgbd_perception.yaml_files import read_model


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    assert command("simulate", "--out", folder, "--frames", 2, "--size", "320x180") == 0
    for mask in folder.glob("labels/*"):  # Something for a segmenter to learn: red is "spike".
        color = read_color(folder / "color" / mask.name).astype(int)
        write_image(mask, np.uint8(color[..., 0] > color[..., 1] + 20))
    return folder


def recipe(network, frames, **changes):
    fields = {"network": network, "start": "scratch", "steps": 4, "batch": 2, "crop": 64, "perceptual_weight": 0}
    return Recipe(**fields | {"data": [{"path": frames}]} | changes)


@pytest.mark.parametrize("network", ARCHITECTURES)
def test_a_resumed_run_ends_exactly_like_an_unbroken_one(network, frames, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    plan = recipe(network, frames, optimizer="muon")
    whole, broken = (loop.Training(plan, tmp_path / name) for name in ("whole", "broken"))
    losses = list(whole.run())
    first = list(itertools.islice(broken.run(), 2))
    assert first + list(loop.Training(plan, tmp_path / "broken").run()) == losses
    torch.testing.assert_close(load_file(broken.weights), load_file(whole.weights), atol=0, rtol=0)
    assert load(whole.weights).config == ARCHITECTURES[network].presets["compact"]
    with pytest.raises(PerceptionError, match="different recipe"):
        loop.Training(recipe(network, frames, steps=9), tmp_path / "whole")


def test_a_run_goes_on_after_recipes_gain_fields_and_its_preset_changes(frames, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "SAVE_EVERY_S", 0)
    presets = ARCHITECTURES["hrgan"].presets
    with monkeypatch.context() as then:
        then.setitem(presets, "compact", presets["compact"].model_copy(update={"width": 8}))
        next(loop.Training(recipe("hrgan", frames), tmp_path).run())
    state = torch.load(tmp_path / "state.pt")
    fields = json.loads(state["recipe"])
    del fields["optimizer"], fields["data"][0]["maturity_by_hue"]
    torch.save(state | {"recipe": json.dumps(fields)}, tmp_path / "state.pt")
    assert len(list(loop.Training(recipe("hrgan", frames), tmp_path).run())) == 3
    assert read_card(tmp_path / "hrgan.safetensors").config["width"] == 8


@pytest.mark.parametrize("shape", [(16, 90), (48, 20)])
def test_muon_keeps_a_gradients_directions_and_evens_out_their_sizes(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape, generator=torch.Generator().manual_seed(0)), False)
    sizes = left.T @ orthogonalized((left * torch.logspace(-5, -3.5, min(shape)) @ right)[None])[0] @ right.T
    assert sizes.diag().min() > 0.6 and sizes.diag().max() < 1.25
    assert (sizes - sizes.diag().diag()).abs().max() < 0.15


@pytest.mark.parametrize("network", ARCHITECTURES)
def test_the_loss_falls(network, frames, tmp_path):
    losses = list(loop.Training(recipe(network, frames, steps=40, batch=4, learning_rate=0.003), tmp_path).run())
    assert sum(losses[-10:]) < 0.9 * sum(losses[:10])


def test_the_paper_detector_trains(frames, tmp_path):
    training = loop.Training(recipe("rd_ssd", frames, preset="paper", steps=1, batch=1), tmp_path)
    assert len(list(training.run())) == 1
    assert read_card(training.weights).config["input_size"] == [300, 300]


def test_the_perceptual_loss_compares_vgg_features(frames, monkeypatch):
    create = tasks.timm.create_model
    monkeypatch.setattr(
        tasks.timm, "create_model", lambda name, pretrained: create(name, num_classes=0, mlp_ratio=0.01)
    )
    hrgan = ARCHITECTURES["hrgan"].build(ARCHITECTURES["hrgan"].presets["compact"]).eval()
    torch.nn.init.constant_(hrgan.to_mask.bias, -50)  # It finds no highlight, so its output is its input.
    task = tasks.HighlightRemoval(hrgan, recipe("hrgan", frames, perceptual_weight=2))
    color, clean = torch.rand(2, 3, 32, 32)
    features = [task.vgg(hrgan.normalize(torch.nn.functional.avg_pool2d(x[None], 2))) for x in (color, clean)]
    expected = 2 * ((features[0] - features[1]) ** 2).mean()
    torch.testing.assert_close(task({"color": color[None], "clean": clean[None]})["perceptual"], expected)


def test_the_detectors_loss_reaches_hrgan_and_leaves_the_detector_alone(frames, tmp_path):
    training = loop.Training(recipe("hrgan", frames, detector="permissive", batch=6), tmp_path)
    task = training._task
    task(training._on_device(training._batches[0]))["detector"].backward()
    assert task.network.generator.head.weight.grad.any()
    assert not task._detector.training and not [name for name in task.state_dict() if "detector" in name]


def test_train_fine_tunes_the_shipped_weights_and_evaluate_scores_them(frames, tmp_path):
    plan = {"network": "rd_ssd", "steps": 2, "batch": 2, "crop": 64, "data": [{"path": frames.name}]}
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(plan))
    assert command("train", tmp_path / "mine.yaml", "--data", frames.parent, "--out", tmp_path / "run") == 0
    weights = tmp_path / "run/rd_ssd.safetensors"
    assert "Non-commercial" in read_card(weights).terms
    assert read_lines(tmp_path / "run/log.jsonl")[-1]["step"] == 2
    assert (
        command("evaluate", "rd_ssd", frames, "--weights", weights, "--engine", "torch", "--out", tmp_path / "e") == 0
    )
    assert {path.name for path in (tmp_path / "e").iterdir()} == {
        "scores.json",
        "precision_recall.png",
        "confusion.png",
        "worst.png",
    }


def test_every_bad_file_is_named_before_training(frames, tmp_path):
    shutil.copytree(frames, tmp_path / "data")
    (tmp_path / "data/color/000000.png").write_bytes(b"")
    (tmp_path / "data/labels/000001.png").unlink()
    with pytest.raises(PerceptionError, match=r"(?s)000000\.png is not a readable.*000001\.png has no label"):
        loop.Training(recipe("convnext_cmffm", tmp_path / "data"), tmp_path / "run")


def test_black_and_white_masks_are_not_taken_for_unlabelled(frames, tmp_path):
    for mask in shutil.copytree(frames, tmp_path / "data").glob("labels/*"):
        write_image(mask, 255 * read_color(mask)[..., 0])
    with pytest.raises(PerceptionError, match="255 unlabelled"):
        loop.Training(recipe("convnext_cmffm", tmp_path / "data"), tmp_path / "run")


def test_a_segmenter_learns_the_classes_of_a_room_data_set_but_cannot_drive_the_robot(frames, tmp_path, capsys):
    rooms = shutil.copytree(frames, tmp_path / "rooms")
    (rooms / "classes.txt").write_text("\n".join(f"thing {n}" for n in range(40)))
    changes = {"classes": (rooms / "classes.txt").read_text().splitlines(), "output_stride": 4, "fusion": "sum"}
    training = loop.Training(
        recipe("convnext_cmffm", rooms, start="shipped", changes=changes, steps=25, learning_rate=0.02),
        tmp_path / "run",
    )
    list(training.run())
    assert command("evaluate", "convnext_cmffm", rooms, "--weights", training.weights, "--engine", "torch") == 0
    assert float(capsys.readouterr().out.split("IoU, thing 0")[1].split()[0]) > 0.9
    assert command("run", rooms, "--out", tmp_path / "out", "--segmenter-weights", training.weights) == 2
    assert "has the classes thing 0" in capsys.readouterr().err


def test_a_killed_run_goes_on_and_leaves_weights_that_run(frames, tmp_path):
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(recipe("hrgan", frames, steps=60).model_dump(mode="json")))
    arguments = ["train", tmp_path / "mine.yaml", "--out", tmp_path / "run"]
    code = (
        "from rgbd_perception import cli; from rgbd_perception.training import loop; loop.SAVE_EVERY_S = 0; cli.main()"
    )
    with subprocess.Popen([sys.executable, "-c", code, *arguments]) as process:
        while not (tmp_path / "run/log.jsonl").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert command(*arguments) == 0
    weights = tmp_path / "run/hrgan.safetensors"
    assert read_card(weights).steps == 60
    assert command("evaluate", "hrgan", frames, "--weights", weights) == 0


@pytest.mark.parametrize("network", [*ARCHITECTURES, "rd_ssd_permissive", "nyudv2"])
def test_shipped_recipes_are_valid_and_use_no_validation_data(network):
    plan = read_model(Recipe, resource(f"config/recipes/{network}.yaml"))
    ARCHITECTURES[plan.network].config_type(
        **ARCHITECTURES[plan.network].presets[plan.preset].model_dump() | plan.changes
    )
    assert not [source.path for source in plan.data if {"val", "test"} & {source.path.stem, *source.path.parts}]
