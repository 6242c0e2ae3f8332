"""Torch in FP16 on a GPU."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rgbd_perception.engines.backends import Backend, Compiled, Job, one_by_one

if TYPE_CHECKING:
    from rgbd_perception.engines.stages import Stage


def in_fp16(job: Job) -> Stage:
    import torch

    from rgbd_perception.engines.stages import make_stage

    reference, stage = (make_stage(job.stage, job.checkpoint) for _ in range(2))
    stage.network.ready_for_fp16()
    stage.to(job.device, torch.float16).to(memory_format=torch.channels_last)
    example = reference.example(job.size)
    reference.check(example, stage(*reference.for_fp16(example, job.device)))
    return stage


BACKEND = Backend("cuda", rank=20, package="torch", build=one_by_one(lambda job: Compiled(in_fp16(job))))
