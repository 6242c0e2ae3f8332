# For: ros2 launch azure_kinect_ros_driver driver.launch.py color_resolution:=720P depth_mode:=NFOV_UNBINNED fps:=30
/**:
  ros__parameters:
    source: topics
    color_topic: /rgb/image_raw
    depth_topic: /depth_to_rgb/image_raw
    camera_frame: camera_base
    frame_axes: optical  # rgb_camera_link has z forward, despite its name.
