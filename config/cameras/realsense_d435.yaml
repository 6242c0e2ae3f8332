# For: ros2 launch realsense2_camera rs_launch.py align_depth.enable:=true enable_sync:=true
/**:
  ros__parameters:
    source: topics
    color_topic: /camera/camera/color/image_raw
    depth_topic: /camera/camera/aligned_depth_to_color/image_raw
    camera_frame: camera_link
