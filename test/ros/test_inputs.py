import threading

from sensor_msgs.msg import CameraInfo, Image

from rgbd_perception.messages.pairing import COLOR, DEPTH
from rgbd_perception.ros.nodes.inputs import INFO, Inputs
from rgbd_perception.ros.nodes.worker import WorkerNode
from rgbd_perception.settings import PerceptionSettings


def test_a_first_frame_that_overtakes_its_calibration_waits_for_it(ros):
    node = WorkerNode("inputs", PerceptionSettings)
    inputs, image = Inputs(node), Image()
    image.header.stamp.sec = 1
    for stream in (DEPTH, COLOR):
        inputs._receive(stream, image)
    threading.Timer(0.02, inputs._receive, (INFO, CameraInfo())).start()
    assert inputs.take(timeout_s=0) is not None
    assert inputs.infos[0] is not None
    node.destroy_node()
