"""Draws a result on its image."""

from __future__ import annotations

import textwrap

import cv2
import numpy as np

from rgbd_perception.frame import RgbdFrame
from rgbd_perception.results import CANOPY_STATES, Canopy, Result, Tomatoes

# From Okabe and Ito's palette, which colour-blind eyes tell apart.
MATURITY_COLORS = ((86, 180, 233), (240, 228, 66), (213, 94, 0))
MATURITY_WORDS = ("unripe", "turning", "ripe")
CANOPY_COLORS = ((150, 150, 150), (0, 158, 115), (230, 159, 0), (86, 180, 233))
"""By CANOPY_STATES."""
SPIKE_COLOR, STRAW_COLOR, STEM_COLOR = (255, 130, 220), (0, 70, 178), (0, 255, 180)
WHITE, BLACK = (255, 255, 255), (0, 0, 0)
MOST_LABELS = 25
"""With more fruit than this, only ripe fruit and pick targets get a label."""
STEM_LENGTH, APPROACH_LENGTH = 0.8, 2.0
"""As drawn, in diameters of the fruit."""
NEAREST_DRAWN_M = 0.1
LETTER_WIDTH_PX, LINE_HEIGHT_PX = 7, 15
_RICE_PALETTE = np.array([BLACK, SPIKE_COLOR, STRAW_COLOR, *253 * [BLACK]], np.uint8)[:, None]
_CELL_CORNERS = 0.46 * np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])
"""In cells. A little inside, so that neighbours' outlines do not cover each other."""


def _label(image: np.ndarray, text: str, left: int, bottom: int, ink: tuple[int, ...], scale: float) -> int:
    """Gives the label's right edge."""
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.4 * scale, 1)
    left, bottom = min(left, image.shape[1] - width - 3), max(bottom, height + 4)
    cv2.rectangle(image, (left, bottom - height - 4), (left + width + 3, bottom), ink, cv2.FILLED)
    letters = WHITE if ink in (STRAW_COLOR, BLACK) else BLACK
    cv2.putText(image, text, (left + 2, bottom - 3), cv2.FONT_HERSHEY_SIMPLEX, 0.4 * scale, letters, 1, cv2.LINE_AA)
    return left + width + 3


def draw_overlay(color: np.ndarray, result: Result, frame: RgbdFrame | None = None) -> np.ndarray:
    """Boxes by maturity, thin where occluded; a cross on each pick target, and on other fruit the reason; tinted rice.

    With the `frame`, whose camera and pose they need, also stems, approaches and the canopy.
    """
    image, scale = color.copy(), max(1.0, max(color.shape) / 1100)
    key: dict[str, tuple[int, ...]] = {}
    if result.rice_mask is not None and cv2.countNonZero(result.rice_mask):
        tinted = cv2.addWeighted(image, 0.5, cv2.applyColorMap(result.rice_mask, _RICE_PALETTE), 0.5, 0)
        cv2.copyTo(tinted, result.rice_mask, image)
        key |= {"spike": SPIKE_COLOR, "straw": STRAW_COLOR}
    if result.canopy and frame is not None and _draw_canopy(image, result.canopy, frame, scale):
        key |= dict(zip(CANOPY_STATES[1:], CANOPY_COLORS[1:], strict=True))
    if result.tomatoes:
        key |= dict(zip(MATURITY_WORDS, MATURITY_COLORS, strict=True))
        _draw_boxes(image, result.tomatoes, scale)
        if frame is not None:
            key |= _draw_directions(image, result.tomatoes, frame, scale)
        _draw_labels(image, result.tomatoes, scale)
    left = 0
    for word, ink in key.items():
        left = _label(image, word, left + 3, len(image) - 4, ink, scale)
    letters = max(round(image.shape[1] / (LETTER_WIDTH_PX * scale)), 1)
    for number, line in enumerate(textwrap.wrap(result.fault or "", letters), 1):
        _label(image, line, 0, round(number * LINE_HEIGHT_PX * scale), BLACK, scale)
    return image


def _draw_boxes(image: np.ndarray, tomatoes: Tomatoes, scale: float) -> None:
    boxes = tomatoes.boxes_xyxy.round().astype(int).tolist()
    for (x1, y1, x2, y2), maturity, occluded, offered in zip(
        boxes, tomatoes.maturities, tomatoes.occluded, tomatoes.offered, strict=True
    ):
        width = round(scale * (1 if occluded else 2))
        cv2.rectangle(image, (x1 + width, y1 + width), (x2 - width, y2 - width), BLACK, round(scale))
        cv2.rectangle(image, (x1, y1), (x2, y2), MATURITY_COLORS[maturity], width)
        if offered:
            centre = (x1 + x2) // 2, (y1 + y2) // 2
            cv2.drawMarker(image, centre, WHITE, cv2.MARKER_CROSS, (x2 - x1) // 2, round(2 * scale))


def _draw_labels(image: np.ndarray, tomatoes: Tomatoes, scale: float) -> None:
    """A pick target's diameter, and for other fruit why they are not offered. Riper fruit's labels lie on top."""
    maturities = tomatoes.maturities
    labelled = tomatoes.offered | (maturities == MATURITY_WORDS.index("ripe")) | (len(tomatoes) <= MOST_LABELS)
    for row in sorted(np.flatnonzero(labelled), key=lambda row: (tomatoes.offered[row], maturities[row])):
        left, top = tomatoes.boxes_xyxy[row, :2].round().astype(int).tolist()
        diameter_m = tomatoes.diameters_m[row]
        text = MATURITY_WORDS[maturities[row]] if np.isnan(diameter_m) else f"{1000 * diameter_m:.0f}mm"
        if tomatoes.offered[row] and np.isnan(tomatoes.approaches[row, 0]):
            text += ", no way in"
        _label(image, str(tomatoes.why_not[row]) or text, left, top, MATURITY_COLORS[maturities[row]], scale)


def _draw_directions(
    image: np.ndarray, tomatoes: Tomatoes, frame: RgbdFrame, scale: float
) -> dict[str, tuple[int, ...]]:
    """A line from each fruit towards its stem, and an arrow along each approach. Gives the key to what was drawn."""
    corners = tomatoes.boxes_xyxy.reshape(-1, 2, 2)
    centres, diameters_px = corners.mean(axis=1), np.ptp(corners, axis=1).max(axis=1, keepdims=True)
    rays = np.zeros((len(tomatoes), 3)) if frame.camera is None else frame.camera.rays(centres)

    def segments(directions: np.ndarray, length: float) -> list[list[list[int]]]:
        """From the box's centre along each known direction, foreshortened as the camera sees it."""
        optical = directions if frame.pose is None else directions @ frame.pose[:3, :3]
        ends = centres + length * diameters_px * (optical[:, :2] - rays[:, :2] * optical[:, 2:])
        return np.stack([centres, ends], axis=1)[np.isfinite(ends).all(axis=1)].round().astype(int).tolist()

    key: dict[str, tuple[int, ...]] = {}
    for centre, end in segments(tomatoes.stems, STEM_LENGTH):
        key["stem"] = STEM_COLOR
        cv2.line(image, centre, end, STEM_COLOR, round(scale), cv2.LINE_AA)
    for centre, start in segments(-tomatoes.approaches, APPROACH_LENGTH):
        key["approach"] = WHITE
        cv2.arrowedLine(image, start, centre, WHITE, round(2 * scale), cv2.LINE_AA, tipLength=0.2)
    return key


def _draw_canopy(image: np.ndarray, canopy: Canopy, frame: RgbdFrame, scale: float) -> bool:
    """Outlines each cell at the top of its grain, and a cut one at z = 0. Says whether it drew any."""
    if frame.camera is None or frame.pose is None:
        return False
    corners_m = np.empty((len(canopy), 4, 3))
    corners_m[..., :2] = canopy.centres_xy_m[:, None] + canopy.cell_m * _CELL_CORNERS
    corners_m[..., 2] = np.where(canopy.states == CANOPY_STATES.index("cut"), 0, canopy.tops_m)[:, None]
    corners_m = (corners_m - frame.pose[:3, 3]) @ frame.pose[:3, :3]
    drawn = (corners_m[..., 2] > NEAREST_DRAWN_M).all(axis=1)
    pixels = corners_m[drawn] @ frame.camera.matrix.T  # Without the lens's distortion, which is enough for a sketch.
    for outline, state in zip(pixels[..., :2] / pixels[..., 2:], canopy.states[drawn], strict=True):
        cv2.polylines(image, [outline.round().astype(np.int32)], True, CANOPY_COLORS[state], round(2 * scale))
    return bool(drawn.any())


def draw_truth(color: np.ndarray, boxes_xyxy: np.ndarray) -> np.ndarray:
    """A white ellipse in each labelled box."""
    image = color.copy()
    for x1, y1, x2, y2 in boxes_xyxy.tolist():
        cv2.ellipse(image, (((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1), 0), WHITE, 1, cv2.LINE_AA)
    return image


def draw_wrong_pixels(color: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    return np.where(wrong[..., None], color // 3 + np.array(SPIKE_COLOR, np.uint8) // 3 * 2, color)
