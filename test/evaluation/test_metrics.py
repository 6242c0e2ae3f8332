import numpy as np
import pytest

from rgbd_perception.evaluation.metrics import Boxes, class_ious, idf1, precision_curves

A, B, C = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10]


@pytest.mark.parametrize(
    ("boxes", "classes", "ignored", "expected"),
    [
        ([A, B], [0, 0], [0, 0], 1),
        ([A, C, B], [0, 0, 0], [0, 0], (51 + 50 * 2 / 3) / 101),
        ([A, A], [0, 0], [0, 0], 51 / 101),
        ([A, B], [0, 1], [0, 0], 51 / 101),
        ([B, A], [0, 0], [0, 1], 1),
        ([], [], [0, 0], 0),
    ],
)
def test_average_precision(boxes, classes, ignored, expected):
    found = Boxes(np.array(boxes), classes, 1 - 0.1 * np.arange(len(boxes)))
    curves = precision_curves([Boxes(np.array([A, B]), [0, 0], ignored)], [found], 2)
    assert curves[0].mean() == pytest.approx(expected)
    assert np.isnan(curves[1]).all()


def test_iou_under_partial_labels():
    counts, allowed = np.array([(1, 6, 1), (50, 2, 40)]), np.array([(0, 1, 0), (1, 0, 1)], bool)
    np.testing.assert_allclose(class_ious(counts, allowed), [np.nan, 0.6, np.nan])


def test_idf1_counts_the_longer_part_of_a_broken_track():
    assert idf1([("a", 1)] * 6 + [("a", 2)] * 4, truth_count=10, found_count=10) == pytest.approx(0.6)
