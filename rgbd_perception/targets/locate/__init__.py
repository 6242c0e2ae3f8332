"""One frame's boxes and depth, to centres in 3D: samples.py, sphere_fit.py, shape.py and centres.py, in that order."""

from rgbd_perception.targets.locate.centres import depth_unit_fault, locate

__all__ = ["depth_unit_fault", "locate"]
