# For: ros2 launch zed_wrapper zed_camera.launch.py camera_model:=zed2i publish_tf:=false
# Without publish_tf:=false the driver places zed_camera_link in odom itself, and mount_frame must stay empty.
# Before zed-ros2-wrapper 5.1, add color_topic:=/zed/zed_node/rgb/image_rect_color
/**:
  ros__parameters:
    source: topics
    color_topic: /zed/zed_node/rgb/color/rect/image
    depth_topic: /zed/zed_node/depth/depth_registered
    camera_frame: zed_camera_link
