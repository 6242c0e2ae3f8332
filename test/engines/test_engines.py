import os
import subprocess
import sys
import threading
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch

from rgbd_perception import engines
from rgbd_perception import pipeline as pipeline_module
from rgbd_perception.engines.backends import torch_backend
from rgbd_perception.engines.checks import example_inputs
from rgbd_perception.engines.inference import EngineError, Networks
from rgbd_perception.engines.on_gpu import OnGpu
from rgbd_perception.engines.runner import Runner
from rgbd_perception.engines.stages import Detect, FindHighlights, ReadDepth, Segment, make_stage
from rgbd_perception.errors import PerceptionError
from rgbd_perception.evaluation.metrics import match_boxes
from rgbd_perception.networks.checkpoint import ARCHITECTURES
from rgbd_perception.pipeline import Pipeline, open_networks
from rgbd_perception.settings import PipelineSettings

HAS_GPU = torch.cuda.is_available()
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="there is no CUDA GPU")
NETWORKS = open_networks(PipelineSettings())
COLOR, DEPTH = (1, 3, 96, 160), (1, 1, 48, 80)


class LikeAGpu(torch.overrides.TorchFunctionMode):
    """FP16 in and out of each convolution, with sums in FP32. Most CPUs take minutes over FP16 ones of their own."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        if getattr(function, "__name__", "").startswith("conv2d") and arguments[0].dtype == torch.float16:
            return function(*(a.float() if torch.is_tensor(a) else a for a in arguments), **options or {}).half()
        return function(*arguments, **options or {})


def make(engine):
    if engine == "tensorrt":
        pytest.importorskip("torch_tensorrt")
    if engine != "cuda's steps on the cpu":
        return Pipeline(PipelineSettings(engine=engine))
    with mock.patch.object(pipeline_module, "make_engine", lambda _, networks, __: OnGpu(networks, ["cuda"], "cpu")):
        return Pipeline()


@pytest.mark.parametrize(
    ("engine", "pixels", "mask_share"),
    [
        ("openvino_fp32", 0.05, 0.995),
        ("openvino", 1.5, 0.96),
        ("cuda's steps on the cpu", 1.0, 0.99),
        pytest.param("cuda", 1.0, 0.99, marks=needs_gpu),
        pytest.param("tensorrt", 1.0, 0.99, marks=needs_gpu),
    ],
)
def test_engines_agree_with_fp32_torch_and_results_survive_the_next_frame(engine, pixels, mask_share, shots, rice_shot):
    pipeline, reference = make(engine), make("torch")
    frames = shots[0].frame, rice_shot.frame, shots[0].frame
    with LikeAGpu() if "cpu" in engine else nullcontext():
        found, rice, again = (pipeline.process(frame, clean=True) for frame in frames)
    wanted = reference.process(shots[0].frame, clean=True)
    rows, columns = match_boxes(found.tomatoes.boxes_xyxy, wanted.tomatoes.boxes_xyxy)
    assert len(rows) >= 0.93 * max(len(found.tomatoes), len(wanted.tomatoes)) > 5
    assert np.percentile(np.abs(found.tomatoes.boxes_xyxy[rows] - wanted.tomatoes.boxes_xyxy[columns]), 95) <= pixels
    assert np.percentile(np.abs(found.clean.astype(int) - wanted.clean), 99.9) <= 4
    assert np.mean(rice.rice_mask == reference.process(rice_shot.frame).rice_mask) >= mask_share
    assert np.array_equal(again.tomatoes.boxes_xyxy, found.tomatoes.boxes_xyxy)
    assert np.array_equal(again.rice_mask, found.rice_mask)


@pytest.mark.parametrize("preset", ["compact", "paper"])
@pytest.mark.parametrize(
    ("name", "kind"),
    [("hrgan", FindHighlights), ("convnext_cmffm", Segment), ("rd_ssd", ReadDepth), ("rd_ssd", Detect)],
)
def test_each_stage_exports_whole_with_static_shapes_and_is_right_in_half_precision(name, kind, preset):
    torch.manual_seed(0)
    config = ARCHITECTURES[name].presets[preset]
    if (name, preset) == ("convnext_cmffm", "paper"):  # Every kind of layer at its width, without the repeats.
        config = config.model_copy(update={"color_blocks": (1, 1, 1, 1), "depth_blocks": (1, 1, 1, 1)})
    width, height = (64, 32) if config.keep_aspect else config.input_size
    network = ARCHITECTURES[name].build(config)
    color, depth = (1, 3, height, width), (1, 1, height // config.depth_stride, width // config.depth_stride)
    if kind is Detect:
        stage, shapes = Detect(network, height, width), [color, (1, 9, len(network.priors(width, height)) // 2)]
    else:
        stage, shapes = kind(network), {FindHighlights: [color], Segment: [color, depth], ReadDepth: [depth]}[kind]
    example = example_inputs(shapes)
    wanted = stage.eval().requires_grad_(False)(*example).float()
    halves = tuple(t.half() for t in example)
    network.ready_for_fp16()
    program = torch.export.export(stage.half(), halves)
    assert not program.range_constraints
    with LikeAGpu():
        assert stage.error(program.module()(*halves).float(), wanted) < stage.tolerance / 5


@pytest.mark.parametrize(
    ("network", "shapes"), [("segmenter", [COLOR, DEPTH]), ("detector", [DEPTH]), ("detector", [COLOR, (1, 9, 630)])]
)
def test_an_engine_that_gives_wrong_results_is_passed_over_or_refused(network, shapes, caplog):
    good = getattr(NETWORKS, network)
    ranges = {name: [(peak / 30, mean) for peak, mean in each] for name, each in good.card.int8_ranges.items()}
    broken = replace(good, card=good.card.model_copy(update={"int8_ranges": ranges}))
    inputs = [t.numpy() for t in example_inputs(shapes)]
    with pytest.raises(EngineError, match="differ from FP32"):
        Runner(broken, ["openvino"], threads=1)(*inputs)
    runner = Runner(broken, ["openvino", "torch"], threads=1)
    assert np.array_equal(runner(*inputs), make_stage(good, shapes)(*map(torch.from_numpy, inputs)))
    assert runner.engine == "torch" and "; using torch" in caplog.text


def test_a_cached_engine_needs_no_torch_and_a_cut_one_is_rebuilt(tmp_path):
    code = (
        "import sys; from rgbd_perception import Pipeline, PipelineSettings;"
        "Pipeline(PipelineSettings(crops='rice', highlight_removal=False, engine='openvino')).warm_up((64, 64));"
        "print('torch' in sys.modules)"
    )

    def builds():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "True"

    assert builds() and not builds()
    (file,) = tmp_path.glob("*/*.engine")
    file.write_bytes(file.read_bytes()[:-100])
    assert builds()


def test_engines_that_are_built_apart_leave_this_process_without_torch(tmp_path):
    code = (
        "import sys, threading; from rgbd_perception import Pipeline, PipelineSettings;"
        "settings = PipelineSettings(crops='rice', highlight_removal=False, engine='openvino');"
        "Pipeline(settings, threading.Event()).warm_up((64, 64));"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)}, check=True)
    assert len(list(tmp_path.glob("*/*.engine"))) == 1


def test_building_apart_can_be_stopped_and_tells_why_it_failed():
    stopping, image = threading.Event(), np.zeros((1, 3, 32, 160), np.uint8)
    with pytest.raises(EngineError, match="header"):
        Runner(replace(NETWORKS.hrgan, content=b"cut"), ["openvino"], threads=1, apart=stopping)(image)
    stopping.set()
    with pytest.raises(PerceptionError, match="stopped"):
        Runner(NETWORKS.hrgan, ["openvino", "torch"], threads=1, apart=stopping)(image)


@pytest.mark.parametrize(("version", "options"), [("2.8.0", {"use_explicit_typing": True}), ("2.14.0", {})])
def test_tensorrt_engines_are_kept_by_weights_shape_gpu_and_version(version, options, monkeypatch, tmp_path):
    """TensorRT needs a GPU. Its stand-in runs the exported graph as it is, so this tests our side alone."""
    built = []

    def compile_program(program, arg_inputs, min_block_size, **given):
        built.append(given)
        return program.module()

    library = SimpleNamespace(
        __version__=version,
        dynamo=SimpleNamespace(compile=compile_program),
        save=lambda module, path, arg_inputs: torch.export.save(torch.export.export(module, tuple(arg_inputs)), path),
        load=torch.export.load,
    )
    monkeypatch.setitem(sys.modules, "torch_tensorrt", library)
    monkeypatch.setitem(sys.modules, "tensorrt", SimpleNamespace(__version__="10"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for gpu, width, count in [("Orin", 64, 1), ("Orin", 64, 1), ("Thor", 64, 2), ("Thor", 96, 3)]:
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda gpu=gpu: gpu)
        torch_backend.build("tensorrt", NETWORKS.hrgan, [(1, 3, 32, width)])
        assert built == count * [options]


@pytest.mark.skipif(HAS_GPU, reason="there is a CUDA GPU")
def test_auto_leaves_a_gpu_that_fails_for_the_cpu(monkeypatch, shots, caplog):
    with pytest.raises(EngineError, match="needs an NVIDIA GPU"):
        engines.make_engine("cuda", NETWORKS)
    monkeypatch.setattr(engines, "has_gpu", lambda: True)
    engine = engines.make_engine("auto", Networks(NETWORKS.hrgan))
    assert engine.name == "cuda"
    assert engine.infer(shots[0].frame).correction.any()
    assert engine.name == "openvino" and "using openvino" in caplog.text
    assert sys.modules["openvino_telemetry"] is None
