"""Where frames come from: the Kinect, bags, folders, photos and videos."""
