"""From boxes and masks to things that an arm can move to."""
