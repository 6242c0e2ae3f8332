"""A tomato row that can be picked, and an arm with a wrist camera that knows only what perception tells it."""
