"""OpenVINO on the CPU, in FP32."""

from functools import partial

from rgbd_perception.engines.backends import Backend
from rgbd_perception.engines.backends.openvino import build

BACKEND = Backend("cpu", rank=40, package="openvino", build=partial(build, int8=False))
