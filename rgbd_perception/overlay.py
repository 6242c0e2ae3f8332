"""Draws a result on its image."""

from __future__ import annotations

import cv2
import numpy as np

from rgbd_perception.results import Result

# From Okabe and Ito's palette, which colour-blind eyes tell apart.
MATURITY_COLORS = ((86, 180, 233), (240, 228, 66), (213, 94, 0))
MATURITY_WORDS = ("unripe", "turning", "ripe")
SPIKE_COLOR, STRAW_COLOR = (255, 130, 220), (0, 70, 178)
WHITE, BLACK = (255, 255, 255), (0, 0, 0)
MOST_LABELS = 25
"""With more fruit than this, only pick targets get a label."""
_RICE_PALETTE = np.array([BLACK, SPIKE_COLOR, STRAW_COLOR, *253 * [BLACK]], np.uint8)[:, None]


def _label(image: np.ndarray, text: str, left: int, bottom: int, ink: tuple[int, ...], scale: float) -> int:
    """Gives the label's right edge."""
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.4 * scale, 1)
    left, bottom = min(left, image.shape[1] - width - 3), max(bottom, height + 4)
    cv2.rectangle(image, (left, bottom - height - 4), (left + width + 3, bottom), ink, cv2.FILLED)
    letters = WHITE if ink == STRAW_COLOR else BLACK
    cv2.putText(image, text, (left + 2, bottom - 3), cv2.FONT_HERSHEY_SIMPLEX, 0.4 * scale, letters, 1, cv2.LINE_AA)
    return left + width + 3


def draw_overlay(color: np.ndarray, result: Result) -> np.ndarray:
    """Boxes by maturity, thin where occluded; a cross on each pick target; tinted rice; and a key."""
    image, scale = color.copy(), max(1.0, max(color.shape) / 1100)
    key: dict[str, tuple[int, ...]] = {}
    if result.rice_mask is not None and cv2.countNonZero(result.rice_mask):
        tinted = cv2.addWeighted(image, 0.5, cv2.applyColorMap(result.rice_mask, _RICE_PALETTE), 0.5, 0)
        cv2.copyTo(tinted, result.rice_mask, image)
        key |= {"spike": SPIKE_COLOR, "straw": STRAW_COLOR}
    if tomatoes := result.tomatoes:
        key |= dict(zip(MATURITY_WORDS, MATURITY_COLORS, strict=True))
        picks = np.isin(tomatoes.ids, [] if result.pick_targets is None else result.pick_targets.ids)
        boxes, maturities = tomatoes.boxes_xyxy.round().astype(int).tolist(), tomatoes.maturities
        for (x1, y1, x2, y2), maturity, occluded in zip(boxes, maturities, tomatoes.occluded, strict=True):
            width = round(scale * (1 if occluded else 2))
            cv2.rectangle(image, (x1 + width, y1 + width), (x2 - width, y2 - width), BLACK, round(scale))
            cv2.rectangle(image, (x1, y1), (x2, y2), MATURITY_COLORS[maturity], width)
        for row in np.flatnonzero(picks | (len(tomatoes) <= MOST_LABELS)):
            x1, y1, x2, y2 = boxes[row]
            if picks[row]:
                centre = (x1 + x2) // 2, (y1 + y2) // 2
                cv2.drawMarker(image, centre, WHITE, cv2.MARKER_CROSS, (x2 - x1) // 2, round(2 * scale))
            diameter_m = tomatoes.diameters_m[row]
            text = MATURITY_WORDS[maturities[row]] if np.isnan(diameter_m) else f"{1000 * diameter_m:.0f}mm"
            _label(image, text, x1, y1, MATURITY_COLORS[maturities[row]], scale)
    left = 0
    for word, ink in key.items():
        left = _label(image, word, left + 3, len(image) - 4, ink, scale)
    return image


def draw_truth(color: np.ndarray, boxes_xyxy: np.ndarray) -> np.ndarray:
    """A white ellipse in each labelled box."""
    image = color.copy()
    for x1, y1, x2, y2 in boxes_xyxy.tolist():
        cv2.ellipse(image, (((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1), 0), WHITE, 1, cv2.LINE_AA)
    return image


def draw_wrong_pixels(color: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    return np.where(wrong[..., None], color // 3 + np.array(SPIKE_COLOR, np.uint8) // 3 * 2, color)
