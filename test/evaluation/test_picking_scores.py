"""The judge, with the simulator's own boxes for a detector. test/ros picks with the networks."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from rgbd_perception.evaluation.picking import pick_row, picking_figures
from rgbd_perception.results import Tomatoes
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.simulator.picking import world as world_module
from rgbd_perception.simulator.scene import Fruit, Light, Scene
from rgbd_perception.simulator.shapes import UP, Surfaces, sheet, unit_sphere
from rgbd_perception.targets.find import find_targets

CENTRES_M = np.array([[0, -0.3, 0.95], [0.15, -0.3, 0.95]])
SETTINGS = PipelineSettings(fixed_frame="odom", reach=0.8)


def figures_when_picking(monkeypatch, believed_ripeness):
    """Of a ripe fruit and an unripe one before a wall. They look alike."""
    skin = Surfaces(CENTRES_M[:, None, None] + 0.03 * unit_sphere(15, 25), np.array([0.8, 0.3, 0.1]))
    fruit = Fruit(skin, CENTRES_M, np.full(2, 0.06), np.array([0.9, 0.1]), np.array([UP, UP]))
    wall = Surfaces(sheet((-3, 0.2, -2), (6, 0, 0), (0, 0, 6)), np.full(3, 0.5))
    scene = Scene([wall], Light.random(np.random.default_rng(0)), np.eye(4), fruit)
    monkeypatch.setattr(world_module, "tomato_row", lambda *_, **__: scene)
    world = world_module.World(0, length_m=0.1, size=(200, 150), slip_share=0)

    def process(frame, tracker):
        truth = world.truth.tomatoes
        ripeness = np.array(believed_ripeness)[truth.ids.astype(int)]
        maturities = np.eye(3)[2 * (ripeness > 0.7)]
        boxes = Tomatoes(truth.boxes_xyxy, truth.scores, maturities, truth.occluded_probs, ripeness=ripeness)
        return replace(find_targets(boxes, frame, tracker, SETTINGS), stage_ms={"targets": 1})

    return picking_figures([pick_row(world, SimpleNamespace(settings=SETTINGS, process=process))])


def test_a_ripe_fruit_is_picked_once_and_then_called_gone(monkeypatch):
    figures = figures_when_picking(monkeypatch, [0.9, 0.1])
    expected = {
        "ripe fruit that can be seen and gripped": 1,
        "share of those picked": 1,
        "grips": 1,
        "grips at unripe fruit or at nothing": 0,
        "grips with a collision": 0,
        "ids a fruit": 1,
        "picked fruit called gone": 1,
        "hanging fruit called gone": 0,
        "fruit in the map, as a share of those": 1,
    }
    assert {name: figures[name] for name in expected} == expected
    assert figures["centre error at the last offer, median mm"] < 4


def test_ripeness_is_judged_by_the_scene_and_not_by_what_perception_believes(monkeypatch):
    figures = figures_when_picking(monkeypatch, [0.1, 0.9])
    assert (figures["share of those picked"], figures["grips at unripe fruit or at nothing"]) == (0, 1)
    assert figures["least ripeness gripped"] == pytest.approx(0.1)
