"""The Kinect V2."""
