import numpy as np
import pytest
from helpers import blank_frame, tomatoes

from rgbd_perception.report.census import Census
from rgbd_perception.report.page import to_page
from rgbd_perception.results import Result


def drive(sightings):
    """A camera passes fruit that hang 0.1 m apart. `sightings` gives each frame's fruit by their id."""
    census = Census()
    for step, fruit in enumerate(sightings):
        count = len(fruit)
        positions_m = np.array([(0.1 * number - 0.01 * step, 0, 0.8) for number in fruit.values()])
        columns = {"ids": np.array(list(fruit)), "steady": np.ones(count, bool), "diameters_m": np.full(count, 0.06)}
        found = tomatoes([[0, 0, 9, 9]] * count, positions_m=positions_m, **columns)
        census.add(blank_frame(), Result(found, stage_ms={"total": step}))
    return census


def test_a_fruit_that_is_lost_and_found_counts_once_and_a_flicker_not_at_all():
    census = drive(
        5 * [{"a": 0, "b": 1}] + [{"a": 0, "flicker": 7}] + 20 * [{"a": 0}] + 9 * [{"a": 0, "c": 1, "d": 2, "twin": 2}]
    )
    assert [fruit.place_m[0] for fruit in census.fruit] == pytest.approx([0, 0.1, 0.2])
    assert str(census) == "35 frames; tomatoes: 0 immature, 0 semi_mature, 3 mature"


def test_the_page_draws_each_fruit_and_loads_nothing():
    page = to_page(drive(3 * [{"a": 0, "b": 1}]), "<script>row", z_is_up=False)
    assert page.count("<title>mature, 60 mm</title>") == 2
    assert "<script" not in page and "http" not in page and "src=" not in page
