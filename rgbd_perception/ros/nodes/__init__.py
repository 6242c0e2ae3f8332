"""A file a node, and the parts that nodes are made of."""
