"""Writes models/openvino from the shipped weights, for `make graphs`."""

from __future__ import annotations

import shutil

from rgbd_perception.engines.backends import Job
from rgbd_perception.engines.backends._openvino_shipped import FOLDER, ShippedGraph
from rgbd_perception.engines.backends._openvino_tracer import trace
from rgbd_perception.engines.backends.openvino import Graph
from rgbd_perception.engines.inference import Networks
from rgbd_perception.engines.route import Route
from rgbd_perception.engines.stages import make_stage
from rgbd_perception.networks.cards import Checkpoint, NetworkName
from rgbd_perception.resources import resource, weights_path

FRAME_SIZE = (960, 540)
EXAMPLE_SIZE = (128, 64)


def shipped_jobs() -> list[Job]:
    def load(network: NetworkName, name: str = "shipped") -> Checkpoint:
        return Checkpoint.open(weights_path(name, network), network)

    every = Networks(load("hrgan"), load("convnext_cmffm"), load("rd_ssd"))
    return [
        Job(stage, step.checkpoint, step.size_for(FRAME_SIZE))
        for networks in (every, Networks(detector=load("rd_ssd", "permissive")))
        for stage, step in Route(networks).steps.items()
    ]


def trace_for_shipping(job: Job) -> ShippedGraph:
    packed = trace(job, int8=True)
    example = [tensor.numpy() for tensor in make_stage(job.stage, job.checkpoint).example(EXAMPLE_SIZE)]
    return ShippedGraph(packed, example, Graph.unpack(job, True, packed).compile(None)(*example).copy())


def main() -> None:
    graphs = [(job, trace_for_shipping(job)) for job in shipped_jobs()]
    shutil.rmtree(resource(FOLDER), ignore_errors=True)
    resource(FOLDER).mkdir()
    for job, graph in graphs:
        graph.write(job)


if __name__ == "__main__":
    main()
