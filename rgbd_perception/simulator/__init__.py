"""Rendered tomato rows and rice paddies, seen by a simulated Kinect V2, with exact labels.

The world has z up, and its rows run along x.
"""
