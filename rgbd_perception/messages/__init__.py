"""ROS messages without ROS: decoding, pairing, TF, registration and encoding."""
