"""The DDS profile that applies, what `doctor` says of it, and a computer on which little can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rgbd_perception.errors import PerceptionError
from rgbd_perception.resources import resource
from rgbd_perception.ros.launching import dds, transport_checks

NEW_NAME, OLD_NAME = dds.PROFILE_VARIABLES
USUAL = str(resource(dds.USUAL_PROFILE))
MOUNT_NODE = (sys.executable, "-m", "rgbd_perception.ros.launching.main", "mount_node")


@pytest.fixture
def environment(monkeypatch):
    """That of a sourced distribution, with no DDS settings."""
    monkeypatch.setattr(dds, "on_wheels", lambda: False)
    monkeypatch.setattr(os, "environ", {"ROS_DISTRO": "kilted"})
    return os.environ


@pytest.mark.parametrize(
    ("given", "variable", "profile"),
    [
        ({}, NEW_NAME, "fastdds.xml"),
        ({"ROS_DISTRO": "jazzy"}, OLD_NAME, "fastdds.xml"),
        ({"ROS_DISTRO": "jazzy", NEW_NAME: "mine.xml"}, OLD_NAME, "mine.xml"),
        ({"ROS_DISTRO": "jazzy", NEW_NAME: "new.xml", OLD_NAME: "old.xml"}, OLD_NAME, "old.xml"),
        ({OLD_NAME: "mine.xml"}, NEW_NAME, "mine.xml"),
        ({NEW_NAME: ""}, NEW_NAME, "fastdds.xml"),
        ({"ROS_DISTRO": "humble", "ROS_LOCALHOST_ONLY": "0"}, OLD_NAME, "fastdds.xml"),
        ({"ROS_DISTRO": "humble", "ROS_LOCALHOST_ONLY": "1"}, OLD_NAME, "fastdds_localhost.xml"),
        ({"ROS_DISTRO": "humble", "ROS_LOCALHOST_ONLY": "1", OLD_NAME: USUAL}, OLD_NAME, "fastdds_localhost.xml"),
    ],
)
def test_the_profile_is_set_under_the_name_that_this_fast_dds_reads(environment, given, variable, profile):
    environment.update(given)
    dds.apply_profile()
    assert {name: Path(environment[name]).name for name in (NEW_NAME, OLD_NAME) if name in environment} == {
        variable: profile
    }


@pytest.mark.parametrize(
    ("old", "new", "localhost_only", "message"),
    [
        ("</profiles>", "", "0", "cannot be read"),
        ("16777216", "524288", "0", "smaller than a pair of images"),
        ("transport_descriptor>", "other>", "0", "512 KB"),
        ("16777216", "33554432", "1", "reaches the network"),
    ],
)
def test_doctor_reads_the_profile_that_applies(environment, tmp_path, old, new, localhost_only, message):
    environment.update(ROS_DISTRO="humble", ROS_LOCALHOST_ONLY=localhost_only)
    assert OLD_NAME in transport_checks.check_middleware()
    (tmp_path / "mine.xml").write_text(Path(USUAL).read_text().replace(old, new))
    environment[NEW_NAME] = str(tmp_path / "mine.xml")
    with pytest.raises(PerceptionError, match=message):
        transport_checks.check_middleware()


def test_doctor_names_the_fix_for_linuxs_small_receive_buffer(monkeypatch, tmp_path):
    monkeypatch.setattr(transport_checks, "RECEIVE_LIMIT", tmp_path / "rmem_max")
    (tmp_path / "rmem_max").write_text("212992\n")
    with pytest.raises(PerceptionError, match=r"sysctl -w net\.core\.rmem_max=4194304"):
        transport_checks.check_receive_buffer()
    (tmp_path / "rmem_max").write_text("4194304\n")
    assert "4 MiB" in transport_checks.check_receive_buffer()


def test_a_node_runs_without_a_writable_home(robot, tmp_path):
    (tmp_path / "file").touch()
    homeless = ("env", "-u", "ROS_LOG_DIR", "-u", "ROS_HOME", f"HOME={tmp_path}/file/home", f"TMPDIR={tmp_path}")
    node = robot.start(*homeless, *MOUNT_NODE, "--ros-args", "-r", f"__ns:={robot.namespace}")
    robot.until(lambda: ("mount", robot.namespace) in robot.node.get_node_names_and_namespaces())
    assert robot.stop(node) == 0
    assert robot.output == ""


def test_what_ros_refuses_ends_a_node_for_good(robot):
    assert robot.start(*MOUNT_NODE, "--ros-args", "--params-file", "missing.yaml").wait(60) == 2
    assert "ROS cannot start" in robot.output and "Traceback" not in robot.output


ON_A_NETWORK_OF_ITS_OWN = """
ip link add name eth0 type veth peer name eth1
for link in eth0 eth1; do ip link set $link addrgenmode none up; done
ip link set lo up
ip address add 192.0.2.1/24 dev eth0
ip route add default dev eth0
"$@"
awk '/eth0/ {print $11}' /proc/net/dev
"""
BRIEF_NODE = """
from rgbd_perception.ros.launching.environment import prepare
prepare()
import rclpy, time
rclpy.init()
node = rclpy.create_node("brief")
time.sleep(0.3)
"""


def test_localhost_only_sends_no_packet_to_the_network():
    """The discovery range is left wide, as on Humble, which has none."""
    own_network = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("ip") or subprocess.run([*own_network, "true"], check=False).returncode:
        pytest.skip("needs iproute2 and the right to make a network namespace")

    def packets_sent(localhost_only):
        environment = {name: value for name, value in os.environ.items() if name not in dds.PROFILE_VARIABLES}
        environment |= {"ROS_AUTOMATIC_DISCOVERY_RANGE": "SUBNET", "ROS_LOCALHOST_ONLY": localhost_only}
        command = [*own_network, "sh", "-ec", ON_A_NETWORK_OF_ITS_OWN, "sh", sys.executable, "-c", BRIEF_NODE]
        return int(subprocess.check_output(command, env=environment))

    assert packets_sent("0") > 0
    assert packets_sent("1") == 0
