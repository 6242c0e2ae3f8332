import gc
import os
import subprocess
import sys
import threading
import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from rgbd_perception import engines
from rgbd_perception.engines import backends, make_engine
from rgbd_perception.engines.backends import Compiled, one_by_one, openvino
from rgbd_perception.engines.backends import torch as torch_backend
from rgbd_perception.engines.backends._openvino_shipped import FOLDER, path_for, read_shipped
from rgbd_perception.engines.backends.openvino import Graph
from rgbd_perception.engines.inference import EngineError, Networks
from rgbd_perception.engines.on_cpu import OnCpu
from rgbd_perception.engines.on_gpu import OnGpu
from rgbd_perception.engines.route import Route
from rgbd_perception.engines.ship_graphs import shipped_jobs
from rgbd_perception.engines.stages import make_stage
from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import RgbdFrame
from rgbd_perception.networks.checkpoint import load_network, save_checkpoint
from rgbd_perception.resources import resource


def grey(width=960, height=540):
    return RgbdFrame(np.full((height, width, 3), 90, np.uint8))


@pytest.fixture
def hrgan(networks):
    return Networks(networks.hrgan)


@pytest.fixture
def build_with(monkeypatch):
    """Gives the torch engine another way to build."""
    return lambda build: monkeypatch.setattr(
        torch_backend, "BACKEND", torch_backend.BACKEND._replace(build=one_by_one(build))
    )


def blank_correction(color, cells):
    return np.zeros((1, 2, *cells.shape[1:3]), np.float32)


def test_a_backend_is_one_file(monkeypatch, tmp_path, hrgan):
    (tmp_path / "mine.py").write_text(
        "import numpy\n"
        "from rgbd_perception.engines.backends import Backend, Compiled, one_by_one\n"
        "build = one_by_one(lambda job: Compiled(lambda *inputs: numpy.full((1, 2, 1, 1), 7)))\n"
        "BACKEND = Backend('cpu', rank=1, package='numpy', build=build)\n"
    )
    monkeypatch.setattr(backends, "__path__", [*backends.__path__, str(tmp_path)])
    monkeypatch.setattr(engines, "has_gpu", lambda: False)
    for name in ("mine", "auto"):
        assert (make_engine(name, hrgan).infer(grey()).correction == 7).all()
    with pytest.raises(EngineError, match="no engine yours: choose auto, mine, tensorrt"):
        make_engine("yours", hrgan)


def test_nothing_is_built_or_tuned_in_mid_stream(build_with, hrgan):
    work = []

    def tune(size):
        work.append(size)
        return lambda *inputs: 1 + blank_correction(*inputs)

    build_with(lambda job: work.append(job.stage) or Compiled(blank_correction, tune))
    engine = make_engine("torch", hrgan)
    tuned = [engine.infer(grey(*size)).correction.any() for size in [(960, 540), (640, 480), (1920, 1080), (9, 99)]]
    assert tuned == [True, False, True, False] and work == ["find_highlights", (320, 192)]
    engine.prepare((640, 480))
    assert engine.infer(grey(640, 480)).correction.any() and engine.infer(grey()).correction.any()


@pytest.mark.parametrize("fails", ["building", "tuning", "running"])
def test_a_named_engine_that_fails_stays_failed(fails, build_with, hrgan):
    steps = []

    def step(name, result):
        steps.append(name)
        if name == fails:
            raise RuntimeError("out of memory")
        return result

    def run(*inputs):
        return step("running", blank_correction(*inputs))

    build_with(lambda job: step("building", Compiled(run, lambda size: step("tuning", run))))
    engine = make_engine("torch", hrgan)
    for frame in (grey(), grey(), grey(64, 64)):
        with pytest.raises(EngineError, match=r"engine torch .*\(out of memory\)"):
            engine.infer(frame)
    assert steps[-1] == fails and len(steps) == len(set(steps))


def test_a_gpu_graph_keeps_its_weights_when_the_runner_drops_them(networks, like_a_gpu):
    engine = OnGpu(Route(Networks(segmenter=networks.segmenter)), ["cuda"], "cpu")
    with like_a_gpu:
        engine.prepare((64, 64))
        graph, (stage,) = engine._for_size((64, 64)), engine._runner._stages
        for width in range(96, 320, 32):
            engine.infer(grey(width, 32))
    weights, stage.compiled = weakref.ref(stage.compiled.any_size), None
    del engine, stage
    gc.collect()
    assert weights() is graph._stages["segment"]


def test_an_engine_that_gives_wrong_results_is_passed_over(networks, caplog):
    def broken(good):
        ranges = {name: [(peak / 30, mean) for peak, mean in each] for name, each in good.card.int8_ranges.items()}
        return replace(good, card=good.card.model_copy(update={"int8_ranges": ranges}))

    route = Route(networks._replace(segmenter=broken(networks.segmenter), detector=broken(networks.detector)))
    engine = OnCpu(route, ["openvino", "torch"])
    engine.prepare((960, 540))
    assert engine.name == "torch, openvino"
    assert caplog.text.count("differ from FP32") == caplog.text.count("; using torch") == 3


def traces(cache, width=64, **settings):
    """Whether a start in another process needs a child with torch. It must not import torch itself."""
    code = (
        "import resource, sys; from rgbd_perception import Pipeline, PipelineSettings;"
        f"Pipeline(PipelineSettings(engine='openvino', **{settings})).warm_up(({width}, 64));"
        "assert 'torch' not in sys.modules; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime > 0.5)"
    )
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    return subprocess.check_output([sys.executable, "-c", code], env=environment) == b"True\n"


def test_openvino_traces_own_weights_once_for_all_sizes_and_mends_its_cache(tmp_path, networks):
    save_checkpoint(
        tmp_path / "own", load_network(networks.segmenter), networks.segmenter.card.model_copy(update={"steps": 1})
    )
    own = {"crops": "rice", "highlight_removal": False, "segmenter_weights": str(tmp_path / "own")}
    assert traces(tmp_path, **own) and not traces(tmp_path, 128, **own)
    for file in tmp_path.glob("*/*.engine"):
        file.write_bytes(file.read_bytes()[:-100])
    assert traces(tmp_path, **own)


def test_a_first_start_with_the_shipped_weights_traces_nothing(tmp_path):
    assert not traces(tmp_path)


def test_the_shipped_graphs_are_those_of_todays_weights_and_stages():
    jobs = shipped_jobs()
    assert set(resource(FOLDER).iterdir()) == set(map(path_for, jobs)), "run `make graphs`"
    for job in jobs:
        stage = make_stage(job.stage, job.checkpoint)
        example, run = stage.example(job.size), Graph.unpack(job, True, read_shipped(job).packed).compile(None)
        stage.check(example, torch.from_numpy(run(*(tensor.numpy() for tensor in example))))


@pytest.mark.parametrize("fault", ["another answer", "unreadable"])
def test_a_shipped_graph_that_does_not_work_here_is_traced_anew(fault, monkeypatch, tmp_path, networks):
    job = backends.Job("find_highlights", networks.hrgan, (64, 32))
    good, traced = read_shipped(job), []
    bad = good._replace(answer=good.answer + 0.1) if fault == "another answer" else good._replace(packed=b"<net/>\0")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(openvino, "read_shipped", lambda job: bad)
    monkeypatch.setattr(openvino, "_trace_apart", lambda jobs, *_: traced.extend(jobs) or [good.packed])
    (compiled,) = openvino.build([job], threading.Event())
    assert traced == [job] and good.answers_alike(compiled.any_size)


def test_tracing_can_be_stopped_and_tells_why_it_failed(networks):
    stopping, cut = threading.Event(), Networks(replace(networks.hrgan, content=b"cut"))
    with pytest.raises(EngineError, match="header"):
        make_engine("openvino", cut, stopping).infer(grey())
    stopping.set()
    with pytest.raises(PerceptionError, match="stopped"):
        make_engine("openvino", cut, stopping).infer(grey())


@pytest.mark.parametrize(("version", "options"), [("2.8.0", {"use_explicit_typing": True}), ("2.14.0", {})])
def test_tensorrt_engines_are_kept_by_weights_size_gpu_and_version(version, options, monkeypatch, tmp_path, networks):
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
    job = backends.Job("find_highlights", networks.hrgan, (64, 32))
    (compiled,) = backends.find_backends()["tensorrt"].build([job], threading.Event())
    for gpu, width, count in [("Orin", 64, 1), ("Orin", 64, 1), ("Thor", 64, 2), ("Thor", 96, 3)]:
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda gpu=gpu: gpu)
        compiled.tune((width, 32))
        assert built == count * [options]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA GPU")
def test_auto_leaves_a_gpu_that_fails_for_the_cpu(monkeypatch, shots, caplog, hrgan):
    with pytest.raises(EngineError, match="needs an NVIDIA GPU"):
        make_engine("cuda", hrgan)
    monkeypatch.setattr(engines, "has_gpu", lambda: True)
    engine = make_engine("auto", hrgan)
    assert engine.name == "cuda"
    assert engine.infer(shots[0].frame).correction.any()
    assert engine.name == "openvino" and "using openvino" in caplog.text
    assert sys.modules["openvino_telemetry"] is None
