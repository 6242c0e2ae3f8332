# For a running kinect2_bridge. Its qhd images are 960x540, and those named rect are rectified and aligned.
/**:
  ros__parameters:
    source: topics
    color_topic: /kinect2/qhd/image_color_rect
    depth_topic: /kinect2/qhd/image_depth_rect
