"""RGB-D perception for harvesting robots. `rgbd_perception.pipeline.Pipeline` is the way in."""
