"""Torch in FP32 on the CPU: the reference. It has one pool of threads for the whole process."""

from __future__ import annotations

from rgbd_perception.engines.backends import Backend, Compiled, Job, one_by_one


def _build(job: Job) -> Compiled:
    import torch

    from rgbd_perception.engines.stages import make_stage

    stage = make_stage(job.stage, job.checkpoint)
    return Compiled(lambda *inputs: stage(*map(torch.from_numpy, inputs)).numpy())


BACKEND = Backend("cpu", rank=50, package="torch", build=one_by_one(_build))
