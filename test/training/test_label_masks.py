import runpy
from pathlib import Path

import numpy as np
import pytest
import timm

from rgbd_perception.datasets.dataset import Dataset
from rgbd_perception.datasets.source import DataSource
from rgbd_perception.errors import PerceptionError
from rgbd_perception.image_files import write_image

COLORS = np.array([(60, 40, 30), (230, 200, 60), (40, 160, 50)], np.uint8)


@pytest.fixture
def label_masks(monkeypatch):
    """On small images, and with the encoders untrained, so that nothing is downloaded."""
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, _, **options: create(name, **options))
    main = runpy.run_path(Path(__file__).parents[2] / "examples/label_masks.py")["main"]
    main.__globals__.update(CELLS=4, CROP_CELLS=3, STEPS=150, LEARNING_RATE=0.02)
    return main


def test_masks_of_a_few_photos_become_a_data_set_of_others(label_masks, tmp_path):
    *known, unknown = np.random.default_rng(0).integers(3, size=(4, 3, 4), dtype=np.uint8).repeat(20, 1).repeat(20, 2)
    for folder in ("few/color", "few/labels", "more"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "few/classes.txt").write_text("background\nhead\nleaf\n")
    for number, mask in enumerate(known):
        write_image(tmp_path / f"few/color/{number}.png", COLORS[mask])
        write_image(tmp_path / f"few/labels/{number}.png", mask)
    write_image(tmp_path / "more/new.png", COLORS[unknown])
    label_masks(tmp_path / "few", tmp_path / "out", [tmp_path / "more"], ["head=spike", "leaf=straw"])
    assert np.mean(Dataset(DataSource(path=tmp_path / "out"), "labels")[0].labels == unknown) > 0.8

    with pytest.raises(PerceptionError, match="no two of one name"):
        label_masks(tmp_path / "few", tmp_path / "again", [tmp_path / "more", tmp_path / "out/color"])
