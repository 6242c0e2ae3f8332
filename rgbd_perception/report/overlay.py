"""Draws a result on its image."""

from __future__ import annotations

import cv2
import numpy as np

from rgbd_perception.results import Result

# From Okabe and Ito's palette, which colour-blind eyes tell apart.
MATURITY_COLORS = ((86, 180, 233), (240, 228, 66), (230, 97, 0))
MATURITY_WORDS = ("unripe", "turning", "ripe")
RICE_COLORS = np.array([(0, 0, 0), (255, 60, 200), (0, 114, 178)], np.uint8)
WHITE, BLACK = (255, 255, 255), (0, 0, 0)


def draw_overlay(color: np.ndarray, result: Result) -> np.ndarray:
    """Boxes by maturity, thin where occluded; a cross on each pick target; spikes in pink and straw in blue."""
    image = color.copy()
    if result.rice_mask is not None:
        tinted = cv2.addWeighted(image, 0.55, RICE_COLORS.take(result.rice_mask, axis=0), 0.45, 0)
        cv2.copyTo(tinted, result.rice_mask, image)
    tomatoes = result.tomatoes
    if tomatoes is None:
        return image
    scale = max(1.0, max(image.shape) / 1100)
    picks = set() if result.pick_targets is None else set(result.pick_targets.ids)
    for row, (x1, y1, x2, y2) in enumerate(tomatoes.boxes_xyxy.round().astype(int).tolist()):
        maturity = tomatoes.maturities[row]
        ink = MATURITY_COLORS[maturity]
        cv2.rectangle(image, (x1, y1), (x2, y2), ink, round(scale * (1 if tomatoes.occluded[row] else 2)))
        if tomatoes.ids[row] in picks:
            cv2.drawMarker(
                image, ((x1 + x2) // 2, (y1 + y2) // 2), WHITE, cv2.MARKER_CROSS, (x2 - x1) // 2, round(2 * scale)
            )
        text = f"{1000 * tomatoes.diameters_m[row]:.0f}mm" if tomatoes.located[row] else MATURITY_WORDS[maturity]
        (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.38 * scale, 1)
        base = max(y1, height + 3)
        cv2.rectangle(image, (x1, base - height - 3), (x1 + width + 1, base), ink, cv2.FILLED)
        cv2.putText(image, text, (x1 + 1, base - 2), cv2.FONT_HERSHEY_SIMPLEX, 0.38 * scale, BLACK, 1, cv2.LINE_AA)
    return image


def draw_truth(color: np.ndarray, boxes_xyxy: np.ndarray) -> np.ndarray:
    """A white ellipse in each labelled box."""
    image = color.copy()
    for x1, y1, x2, y2 in boxes_xyxy.tolist():
        cv2.ellipse(image, (((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1), 0), WHITE, 1, cv2.LINE_AA)
    return image


def draw_wrong_pixels(color: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    return np.where(wrong[..., None], color // 3 + RICE_COLORS[1] // 3 * 2, color)
