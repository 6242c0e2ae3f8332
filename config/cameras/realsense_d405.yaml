# For: ros2 launch realsense2_camera rs_launch.py align_depth.enable:=true enable_sync:=true
# The colour images keep their distortion, despite the topic's name. From realsense-ros 4.57.4 on the name is image_raw,
# which the node finds by itself.
/**:
  ros__parameters:
    source: topics
    color_topic: /camera/camera/color/image_rect_raw
    depth_topic: /camera/camera/aligned_depth_to_color/image_raw
    camera_frame: camera_link
