"""Where frames come from: the Kinect, bags, folders and videos, and their calibration files."""
