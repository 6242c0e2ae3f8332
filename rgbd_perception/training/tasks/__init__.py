"""What differs between the networks in training."""

from rgbd_perception.training.tasks.detection import Detection
from rgbd_perception.training.tasks.highlights import HighlightRemoval
from rgbd_perception.training.tasks.segmentation import Segmentation
from rgbd_perception.training.tasks.task import Task

TASKS: dict[str, type[Task]] = {"hrgan": HighlightRemoval, "convnext_cmffm": Segmentation, "rd_ssd": Detection}
