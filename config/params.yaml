# An example for params_file:=. It takes any launch argument; what it leaves out keeps its default.
/**:
  ros__parameters:
    crops: tomato
    target_frame: base_link
    mount_frame: base_link
    mount_pose: "0.2 0 0.4 0 0 0"
    reach: 1.4
