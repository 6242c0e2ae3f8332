import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from rgbd_perception.datasets.samples import FruitLabels, Sample
from rgbd_perception.networks.outputs import FRUIT, to_ripeness
from rgbd_perception.training import losses
from rgbd_perception.training.tasks.detection import OUTPUT_LOSSES, fruit_labels
from rgbd_perception.training.tasks.task import collate

LN2 = math.log(2)
PRIORS = torch.tensor([[10.0 + 30 * i, 10, 20, 20] for i in range(6)])


def match(boxes, guesses=None, ignored=False):
    fruit = {"boxes_xyxy": torch.tensor(boxes).float().view(-1, 4), "ignored": torch.full((len(boxes),), ignored)}
    fruit["images"] = torch.zeros(len(boxes), dtype=int)
    matches = losses.match_priors(PRIORS, None if guesses is None else guesses[None], fruit, 1)
    return losses.Matches(*(column[0] for column in matches))


def first_prior_matched(predictions):
    return predictions[:1], PRIORS[:1], torch.tensor([[4.0, 0, 24, 20]]), predictions[1:, FRUIT]


def labels_of(maturity, cuts=(0.3, 0.7), occluded=1.0, ripeness=math.nan, stem=(math.nan,) * 3):
    columns = [0.0, 0, 20, 20], maturity, occluded, False, ripeness, stem
    return collate([fruit_labels(Sample(None, FruitLabels(*(np.array([column]) for column in columns))), cuts)])


def test_a_full_label_is_plain_cross_entropy():
    logits, labels = torch.randn(2, 3, 4, 4), torch.randint(3, (2, 4, 4))
    terms = losses.segmentation_loss(logits, F.one_hot(labels, 3).permute(0, 3, 1, 2) > 0, 1)
    torch.testing.assert_close(terms["classes"], F.cross_entropy(logits, labels))


def test_not_spike_teaches_nothing_of_straw_against_background():
    not_spike = torch.tensor([True, False, True]).view(1, 3, 1, 1)
    mostly_background, mostly_straw = (
        losses.segmentation_loss(torch.tensor(p).log().view(1, 3, 1, 1), not_spike, 1)
        for p in ([0.7, 0.2, 0.1], [0.1, 0.2, 0.7])
    )
    torch.testing.assert_close(mostly_background, mostly_straw)
    assert mostly_straw["classes"].item() == pytest.approx(-math.log(0.8))


@pytest.mark.parametrize(
    ("boxes", "options", "positive", "negative"),
    [
        ([[0, 0, 20, 20]], {}, [0], [1, 2, 3, 4, 5]),
        ([[68, 8, 72, 12]], {}, [2], [0, 1, 3, 4, 5]),  # No prior reaches 0.5, so the best one is taken.
        ([[0, 0, 20, 20], [31, 0, 51, 20]], {}, [0, 1], [2, 3, 4, 5]),
        ([[0, 0, 20, 20]], {"ignored": True}, [], [1, 2, 3, 4, 5]),
        ([], {}, [], [0, 1, 2, 3, 4, 5]),
    ],
)
def test_matching(boxes, options, positive, negative):
    matches = match(boxes, **options)
    assert matches.positive.nonzero()[:, 0].tolist() == positive
    assert matches.negative.nonzero()[:, 0].tolist() == negative


def test_of_two_fruit_that_overlap_a_prior_goes_to_the_one_that_it_predicts(monkeypatch):
    monkeypatch.setattr(losses, "MATCHES_A_FRUIT", 2)
    boxes = torch.tensor([[35.0, 0, 85, 20], [55, 0, 105, 20]])
    for wanted in (0, 1):
        guesses = boxes[[0, 0, wanted, 1, 1, 1]]
        matches = match(boxes.tolist(), guesses)
        assert matches.positive[2] and matches.fruit[2] == wanted


def test_each_image_of_a_batch_is_matched_with_its_own_fruit():
    fruit = {
        "boxes_xyxy": torch.tensor([[0.0, 0, 20, 20], [31, 0, 51, 20], [1, 0, 21, 20]]),
        "ignored": torch.tensor([False, True, False]),
        "images": torch.tensor([0, 0, 2]),
    }
    matches = losses.match_priors(PRIORS, None, fruit, 3)
    assert matches.positive.nonzero().tolist() == [[0, 0], [2, 0]] and matches.fruit[matches.positive].tolist() == [
        0,
        2,
    ]
    assert (~matches.negative).nonzero().tolist() == [[0, 0], [0, 1], [2, 0]]


def test_multibox_loss_against_worked_values():
    predictions = torch.zeros(6, 5)
    predictions[:, FRUIT] = torch.tensor([0, 0, 0, math.log(3), -5, -6])
    terms = losses.multibox_loss(*first_prior_matched(predictions))
    assert terms["fruit"].item() == pytest.approx(
        LN2 + (math.log(4) + LN2 + LN2)
    )  # The match, and 3 hardest negatives.
    assert terms["box"].item() == pytest.approx(4 / 20 / 0.1 - 0.5)


def test_quality_loss_against_worked_values():
    terms = losses.quality_loss(*first_prior_matched(torch.zeros(6, 5)))
    iou = 16 / 24
    assert terms["box"].item() == pytest.approx(2 * (1 - iou))
    assert terms["fruit"].item() == pytest.approx(2 * LN2 * ((iou / 0.85 - 0.5) ** 2 + 5 * 0.25))


@pytest.mark.parametrize(
    ("maturity", "occluded", "expected"),
    [
        ((False, False, True), 1.0, (math.log(3), LN2)),
        ((False, True, True), math.nan, (math.log(3 / 2), 0)),
        ((True, True, True), math.nan, (0, 0)),
    ],
)
def test_a_partial_box_label_teaches_only_what_it_says(maturity, occluded, expected):
    for name, wanted in zip(("maturity", "occluded"), expected, strict=True):
        logits = torch.zeros(1, 3, requires_grad=True)
        loss = OUTPUT_LOSSES[name](logits, labels_of(maturity, occluded=occluded))
        loss.backward()
        assert (loss.item(), bool(logits.grad.any())) == (pytest.approx(wanted, abs=1e-6), bool(wanted))


@pytest.mark.parametrize(
    ("labels", "best"),
    [
        (labels_of((False, True, False)), 0.5),
        (labels_of((False, True, False), cuts=(0.2, 0.5)), 0.35),  # Another farm's "half-ripe".
        (labels_of((True, True, True), ripeness=0.8), 0.8),
    ],
)
def test_ripeness_is_taught_between_its_labellers_cuts(labels, best):
    channels = torch.linspace(-8, 8, 161)
    loss = torch.stack([OUTPUT_LOSSES["ripeness"](channel.view(1, 1), labels) for channel in channels])
    assert to_ripeness(channels[loss.argmin()]).item() == pytest.approx(best, abs=0.01)


def test_a_stem_label_on_a_photo_teaches_no_tilt():
    channels = torch.zeros(1, 3, requires_grad=True)
    OUTPUT_LOSSES["stem"](channels, labels_of((True,) * 3, stem=(0.6, -0.6, math.nan))).backward()
    assert channels.grad.sign().tolist() == [[-1, 1, 0]]


def test_hrgan_losses_against_worked_values():
    masks = [torch.full((1, 1, 2, 2), value) for value in (1.0, 0.5, 0.25)]
    assert losses.mask_loss(masks, torch.zeros(1, 1, 2, 2)).item() == pytest.approx(1 / 8 + 0.25 / 4 + 0.0625 / 2)
    on_clean, on_generated = torch.tensor([0.8, 0.3]).logit()
    assert losses.discriminator_loss(on_clean, on_generated).item() == pytest.approx(-math.log(0.8) - math.log(0.7))
    assert losses.generator_loss(on_generated).item() == pytest.approx(-math.log(0.3))


def test_the_spike_iou_against_a_worked_value():
    spike_straw_unlabelled = torch.tensor([[0, 1, 0], [0, 0, 1], [1, 1, 1]]).T.view(1, 3, 1, 3) > 0
    terms = losses.segmentation_loss(torch.zeros(1, 3, 1, 3), spike_straw_unlabelled, 1)
    assert terms["iou"].item() == pytest.approx(1 - (1 / 3 + 1) / (4 / 3 + 1))
