"""Small pieces of geometry that the other files share."""

from __future__ import annotations

import numpy as np


def dots(vectors: np.ndarray, many: np.ndarray) -> np.ndarray:
    """Each fruit's one vector (fruit, 3) dotted with its many (fruit, 3, sample), as (fruit, sample)."""
    return (vectors[:, None] @ many)[:, 0]


def lengths(vectors: np.ndarray) -> np.ndarray:
    """`np.linalg.norm` over axis 1, in a third of its time."""
    return np.sqrt(np.einsum("nc...,nc...->n...", vectors, vectors))


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors along axis 1, scaled to a length of 1."""
    return vectors / lengths(vectors)[:, None]
