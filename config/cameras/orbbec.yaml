# For: ros2 launch orbbec_camera gemini_330_series.launch.py depth_registration:=true enable_frame_sync:=true
/**:
  ros__parameters:
    source: topics
    color_topic: /camera/color/image_raw
    depth_topic: /camera/depth/image_raw
    camera_frame: camera_link
