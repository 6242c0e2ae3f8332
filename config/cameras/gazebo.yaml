# For a sensor of type rgbd_camera at the origin of camera_link, with <topic>rgbd_camera</topic> and
# <gz_frame_id>camera_link</gz_frame_id>. ros_gz_bridge must carry /clock and the sensor's image, depth_image and
# camera_info.
/**:
  ros__parameters:
    source: topics
    color_topic: /rgbd_camera/image
    depth_topic: /rgbd_camera/depth_image
    camera_frame: camera_link
    frame_axes: body  # Gazebo's cameras look along x. A frame that is named optical is still taken as optical.
    use_sim_time: true
