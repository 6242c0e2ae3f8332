"""A free way in to each target: approach.py chooses among the corridors of corridors.py."""

from rgbd_perception.targets.grasp.approach import find_approaches, grasp_rotations, picking_order

__all__ = ["find_approaches", "grasp_rotations", "picking_order"]
