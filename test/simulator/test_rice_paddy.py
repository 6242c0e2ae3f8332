import json

import numpy as np
import pytest

from rgbd_perception.errors import PerceptionError
from rgbd_perception.results import SPIKE
from rgbd_perception.simulator.rice_paddy import WEATHERS, rice_paddy


def test_fields_have_every_state_and_their_truth_is_that_of_the_grain():
    states = set()
    for seed in range(6):
        scene = rice_paddy(np.random.default_rng(seed))
        truth = json.loads(json.dumps(scene.truth, allow_nan=False))["canopy"]
        (grain,) = (part.points.reshape(-1, 3) for part in scene.surfaces if part.label == SPIKE)
        states |= {state for _, _, state, *_ in truth["cells"]}
        with_grain = [cell for cell in truth["cells"] if cell[3] is not None]
        for column, row, state, bottom_m, top_m in with_grain[:: len(with_grain) // 3]:
            heights_m = grain[(np.floor(grain[:, :2] / truth["cell_m"]) == (column, row)).all(axis=1), 2]
            assert np.mean(heights_m < bottom_m) == pytest.approx(0.05, abs=0.03)
            assert np.mean(heights_m > top_m) == pytest.approx(0.05, abs=0.04)
            assert top_m > 0.5 or state == "lodged"
    assert states == {"standing", "lodged"}


def test_weather_changes_the_light_and_not_the_field():
    scenes = {weather: rice_paddy(np.random.default_rng(1), weather=weather) for weather in WEATHERS}
    assert all(scene.truth["canopy"] == scenes["day"].truth["canopy"] for scene in scenes.values())
    assert scenes["dusk"].light.ambient.max() < scenes["day"].light.ambient.min() / 10
    assert scenes["low sun"].light.towards_sun[2] < scenes["day"].light.towards_sun[2]
    assert [weather for weather, scene in scenes.items() if scene.light.haze is not None] == ["dust"]


@pytest.mark.parametrize(("options", "words"), [({"travel_m": 600}, "fewer frames"), ({"weather": "fog"}, "dusk")])
def test_what_cannot_be_simulated_is_refused(options, words):
    with pytest.raises(PerceptionError, match=words):
        rice_paddy(np.random.default_rng(0), **options)
