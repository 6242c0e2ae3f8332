"""The run-length and variable-length code that compressedDepth may use (Wilson, 2017)."""

from __future__ import annotations

import numpy as np


def _numbers(data: bytes) -> np.ndarray:
    """Words are read from the top nibble down. A nibble holds three bits, and its fourth says that more follow."""
    octets = np.frombuffer(data, "<u4", len(data) // 4).astype(">u4").view(np.uint8)
    nibbles = np.column_stack([octets >> 4, octets & 15]).ravel()
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    numbers, rows = nibbles[ends].astype(np.int64), np.arange(len(ends))
    for back in range(1, 11):  # The last nibble holds the highest bits.
        rows = rows[lengths[rows] > back]
        numbers[rows] = numbers[rows] << 3 | nibbles[ends[rows] - back] & 7
    return numbers


def decode_rvl(data: bytes, pixels: int) -> np.ndarray:
    """The stream repeats: a count of zeros, a count of other values, and those as zigzag differences."""
    numbers = _numbers(data)
    runs, place, done = [], 0, 0
    while done < pixels:
        if place + 2 > len(numbers) or not (numbers[place] or numbers[place + 1]):
            raise ValueError("the stream ends early")
        zeros, values = numbers[place : place + 2].tolist()
        runs.append((place, zeros, values))
        place, done = place + 2 + values, done + zeros + values
    if done != pixels or place > len(numbers):
        raise ValueError("the stream does not fit the image")
    table = np.array(runs)
    zigzag = np.delete(numbers[:place], table[:, :1] + (0, 1))
    depth = np.zeros(pixels, np.uint16)
    depth[np.repeat(np.tile([False, True], len(runs)), table[:, 1:].ravel())] = np.cumsum(zigzag >> 1 ^ -(zigzag & 1))
    return depth
