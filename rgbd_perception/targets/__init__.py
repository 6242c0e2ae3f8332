"""From boxes and masks to things that an arm can move to. For tomatoes, begin at find.py."""
