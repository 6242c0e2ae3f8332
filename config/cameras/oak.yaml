# For: ros2 launch depthai_ros_driver camera.launch.py
# Its depth is aligned to the rectified colour image, which that launch file makes with image_proc.
/**:
  ros__parameters:
    source: topics
    color_topic: /oak/rgb/image_rect
    depth_topic: /oak/stereo/image_raw
    camera_frame: oak-d-base-frame
