# For a kinect2_bridge with publish_tf:=true. Its qhd images are 960x540, and those named rect are rectified and aligned.
# In iai_kinect2, kinect2_link has z forward, so the mount_pose of a level camera ends in -1.5708 0 -1.5708.
# Some forks give it x forward: check with tf2_echo kinect2_link kinect2_rgb_optical_frame.
/**:
  ros__parameters:
    source: topics
    color_topic: /kinect2/qhd/image_color_rect
    depth_topic: /kinect2/qhd/image_depth_rect
    camera_frame: kinect2_link
