"""HRGAN, ConvNeXt-CMFFM and RD-SSD, and the files that hold their weights."""
