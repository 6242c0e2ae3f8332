import sys
from unittest import mock

import numpy as np
import pytest
import torch

from rgbd_perception import pipeline as pipeline_module
from rgbd_perception.engines import resolve_engine
from rgbd_perception.engines.torch_engine import TorchRunner
from rgbd_perception.errors import PerceptionError
from rgbd_perception.pipeline import Pipeline
from rgbd_perception.settings import PipelineSettings
from rgbd_perception.training.metrics import match_boxes

HAS_GPU = torch.cuda.is_available()


def half_precision_on_the_cpu():
    """The cuda engine's code and precision, on another device."""
    with mock.patch.object(pipeline_module, "make_runner", lambda stage, *_: TorchRunner(stage, "cpu", torch.float16)):
        return Pipeline()


@pytest.mark.parametrize(
    ("make", "pixels"),
    [
        pytest.param(lambda: Pipeline(PipelineSettings(engine="openvino")), 0.05, id="openvino"),
        pytest.param(half_precision_on_the_cpu, 1.0, id="fp16"),
        pytest.param(
            lambda: Pipeline(PipelineSettings(engine="cuda")),
            1.0,
            id="cuda",
            marks=pytest.mark.skipif(not HAS_GPU, reason="there is no CUDA GPU"),
        ),
    ],
)
def test_engines_agree_with_fp32_torch(make, pixels, shots, rice_shot):
    engine, reference = make(), Pipeline(PipelineSettings(engine="torch"))
    found, wanted = (each.process(shots[0].frame, clean=True) for each in (engine, reference))
    rows, columns = match_boxes(found.tomatoes.boxes_xyxy, wanted.tomatoes.boxes_xyxy)
    assert len(rows) >= max(len(found.tomatoes), len(wanted.tomatoes)) - 1 > 5
    assert np.percentile(np.abs(found.tomatoes.boxes_xyxy[rows] - wanted.tomatoes.boxes_xyxy[columns]), 95) <= pixels
    assert np.abs(found.clean.astype(int) - wanted.clean).max() <= 2
    assert np.mean(engine.process(rice_shot.frame).rice_mask == reference.process(rice_shot.frame).rice_mask) >= 0.995


def test_a_result_survives_the_next_frame(pipeline, shots, rice_shot):
    first = pipeline.process(shots[0].frame, clean=True)
    kept = first.clean.copy()
    pipeline.process(rice_shot.frame, clean=True)
    assert np.array_equal(first.clean, kept)
    assert np.array_equal(pipeline.process(shots[0].frame).tomatoes.boxes_xyxy, first.tomatoes.boxes_xyxy)


@pytest.mark.skipif(HAS_GPU, reason="there is a CUDA GPU")
def test_without_a_gpu_auto_is_openvino_and_sends_no_telemetry(pipeline):
    assert pipeline.engine == "openvino"
    assert sys.modules["openvino_telemetry"] is None
    with pytest.raises(PerceptionError, match="needs an NVIDIA GPU"):
        resolve_engine("cuda")
