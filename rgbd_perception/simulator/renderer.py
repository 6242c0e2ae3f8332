"""Ray casting and shading: from a scene and a pose to perfect images and their labels."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from rgbd_perception.errors import PerceptionError
from rgbd_perception.frame import Camera
from rgbd_perception.results import MATURITIES, OCCLUDED_ABOVE, Tomatoes
from rgbd_perception.simulator.scene import Scene
from rgbd_perception.simulator.shapes import UP, unit

try:
    from embreex.mesh_construction import TriangleMesh
    from embreex.rtcore_scene import EmbreeScene
except ImportError as error:
    raise PerceptionError("the simulator needs Embree: pip install embreex") from error

MOTTLE_TEXELS_PER_M = 260
NEAREST_M = 0.005
"""Skin that is nearer than this, or behind the camera, is projected as if it were this near."""


@dataclass(frozen=True)
class View:
    """What a perfect camera sees."""

    color: np.ndarray
    clean: np.ndarray
    """`color` without its highlights."""
    depth_m: np.ndarray
    labels: np.ndarray
    """Indices into RICE_CLASSES."""
    tomatoes: Tomatoes
    """Every fruit of which a pixel shows, in the optical frame."""
    hidden: np.ndarray
    """The share of each fruit's outline that is covered, or outside the image."""


class Renderer:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        parts = ([scene.fruit.skin] if scene.fruit else []) + scene.surfaces
        triangles, attributes, start = [], [], 0
        for part in parts:
            triangles.append(part.triangles + start)
            material = np.broadcast_to((part.gloss, part.mottle), (*part.points.shape[:3], 2))
            color = np.broadcast_to(part.color, part.points.shape)
            attributes.append(np.concatenate([part.normals, color, material], -1, dtype=np.float32).reshape(-1, 8))
            start += len(attributes[-1])
        self._triangles, self._attributes = np.concatenate(triangles), np.concatenate(attributes)
        self._labels = np.repeat([part.label for part in parts], [len(t) for t in triangles]).astype(np.uint8)
        self._fruit_triangles = len(triangles[0]) if scene.fruit else 0
        self._embree = EmbreeScene()
        points = np.concatenate([part.points.reshape(-1, 3) for part in parts], dtype=np.float32)
        TriangleMesh(self._embree, points, self._triangles)
        noise = np.random.default_rng(0).standard_normal((256, 256))
        mottle = sum(ndimage.gaussian_filter(noise, sigma, mode="wrap") * sigma for sigma in (0.8, 3, 12))
        self._mottle = (mottle / np.std(mottle)).astype(np.float32)

    def render(self, camera: Camera, pose: np.ndarray) -> View:
        shape = (camera.height, camera.width)
        pixels = np.indices(shape, np.float32)[::-1].transpose(1, 2, 0)
        rays = (camera.rays(pixels).reshape(-1, 3) @ pose[:3, :3].T).astype(np.float32)
        eye = np.tile(pose[:3, 3].astype(np.float32), (len(rays), 1))
        hits = self._embree.run(eye, rays, output=1)
        hit = hits["primID"] >= 0
        triangle = np.where(hit, hits["primID"], len(self._triangles) - 1)
        depth_m = np.where(hit, hits["tfar"], 0).astype(np.float32)  # The rays are 1 m long along the optical axis.

        weights = np.stack([1 - hits["u"] - hits["v"], hits["u"], hits["v"]], axis=1) * hit[:, None]
        corners = self._attributes.take(self._triangles.take(triangle, axis=0), axis=0)
        attributes = np.einsum("pc,pca->pa", weights.astype(np.float32), corners)
        matte, gleam = self._shade(
            (eye + rays * depth_m[:, None]).reshape(*shape, 3),
            unit(-rays).reshape(*shape, 3),
            attributes.reshape(*shape, 8),
        )
        matte[~hit.reshape(shape)] = self._scene.light.sky
        if (haze := self._scene.light.haze) is not None:
            clear = (np.exp(-depth_m / self._scene.light.visibility_m) * hit).reshape(*shape, 1)
            matte, gleam = matte * clear + haze * (1 - clear), gleam * clear
        color, clean = (cv2.convertScaleAbs(np.sqrt(linear), alpha=255) for linear in (matte + gleam, matte))
        labels = (self._labels[triangle] * hit).reshape(shape)
        return View(color, clean, depth_m.reshape(shape), labels, *self._truth(triangle.reshape(shape), camera, pose))

    def _lit(self, points: np.ndarray, directions: np.ndarray, blur: float) -> np.ndarray:
        """How open each pixel is to light from `directions`, traced at half resolution."""
        height, width = points.shape[:2]
        origins = points[::2, ::2]
        rays = np.broadcast_to(directions, origins.shape).reshape(-1, 3).astype(np.float32)
        blocked = self._embree.run(origins.reshape(-1, 3) + 0.004 * rays, rays, query="OCCLUDED") != -1
        lit = cv2.GaussianBlur(1 - blocked.reshape(origins.shape[:2]).astype(np.float32), (0, 0), blur)
        return cv2.resize(lit, (width, height))[..., None]

    def _shade(self, points: np.ndarray, to_eye: np.ndarray, attributes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Linear light from matte and from mirror-like reflection."""
        light = self._scene.light
        to_sun, sun, ambient = (v.astype(np.float32) for v in (light.towards_sun, light.sun, light.ambient))
        normals, color, gloss, mottle = np.split(attributes, (3, 6, 7), axis=-1)
        normals = unit(normals) * np.sign(np.einsum("...i,...i", normals, to_eye))[..., None]
        texels = points @ np.array([[1, 0], [0.55, 0.8], [0, 1]], np.float32) * MOTTLE_TEXELS_PER_M % 256
        color = color * (1 + 0.5 * mottle * cv2.remap(self._mottle, texels, None, cv2.INTER_LINEAR)[..., None])

        scatter = np.random.default_rng(0).standard_normal(normals[::2, ::2].shape, np.float32)
        open_sky = self._lit(points, unit(normals[::2, ::2] + 0.8 * UP + 0.5 * scatter), 2.0)
        sunlit = self._lit(points, to_sun, 1.0)
        facing = (normals @ to_sun)[..., None]
        direct = sunlit * np.maximum(facing, -0.3 * facing)  # Leaves let some light through.
        matte = color**2 * (ambient * ((0.4 + 0.75 * open_sky) * (0.85 + 0.25 * normals[..., 2:])) + sun * direct)
        mirror = np.einsum("...i,...i", normals, unit(to_eye + to_sun)).clip(0.5)[..., None]
        return matte, sun * (0.8 * gloss * (0.3 + 0.7 * sunlit) * mirror ** np.float32(light.shininess))

    def _truth(self, triangle: np.ndarray, camera: Camera, pose: np.ndarray) -> tuple[Tomatoes, np.ndarray]:
        fruit = self._scene.fruit
        if fruit is None:
            return Tomatoes(), np.empty(0)
        each = self._fruit_triangles // len(fruit.centres_m)
        owner = np.where(triangle < self._fruit_triangles, triangle // each + 1, 0)
        windows = ndimage.find_objects(owner)
        seen = np.flatnonzero([window is not None for window in windows])
        boxes = [(w[1].start, w[0].start, w[1].stop, w[0].stop) for w in windows if w is not None]
        skins = (fruit.skin.points[seen] - pose[:3, 3]) @ pose[:3, :3]
        outlines = (skins[..., :2] / skins[..., 2:].clip(NEAREST_M) * (camera.fx, camera.fy)).astype(np.float32)
        areas = [cv2.contourArea(cv2.convexHull(outline.reshape(-1, 2))) for outline in outlines]
        hidden = np.clip(1 - np.bincount(owner.ravel())[seen + 1] / areas, 0, 1)
        tomatoes = Tomatoes(
            boxes_xyxy=np.array(boxes, float).reshape(-1, 4),
            scores=np.ones(len(seen)),
            maturity_probs=np.eye(len(MATURITIES))[fruit.maturities[seen]],
            occluded_probs=(hidden > OCCLUDED_ABOVE).astype(float),
            positions_m=(fruit.centres_m[seen] - pose[:3, 3]) @ pose[:3, :3],
            diameters_m=fruit.diameters_m[seen],
            ids=seen.astype(str),
            ripeness=fruit.ripeness[seen],
            stems=fruit.stems[seen] @ pose[:3, :3],
        )
        return tomatoes, hidden
