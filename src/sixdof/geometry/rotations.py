"""Batches of rotations and directions, as plain arrays."""

import numpy as np

from sixdof.arrays import Floats


def from_quaternions(q: Floats) -> Floats:
    """Matrices from (N, 4) quaternions of any length, w first."""
    w, v = np.split(q / np.linalg.norm(q, axis=1, keepdims=True), [1], axis=1)
    K = np.cross(np.eye(3), v[:, None])
    return np.eye(3) + 2 * (w[:, None] * K + K @ K)


def spread_quaternions(count: int) -> Floats:
    """Unit quaternions that cover all rotations evenly: a super-Fibonacci spiral (Alexa 2022)."""
    s = np.arange(count) + 0.5
    inner, outer = np.sqrt(s / count), np.sqrt(1 - s / count)
    a, b = 2 * np.pi * s / np.sqrt(2), 2 * np.pi * s / 1.533751168755204
    return np.c_[inner * np.sin(a), inner * np.cos(a), outer * np.sin(b), outer * np.cos(b)]


def spread_directions(count: int, lowest: float = -1.0, highest: float = 1.0) -> Floats:
    """Unit vectors that evenly cover the zone between two heights z: a Fibonacci spiral."""
    z = highest - (np.arange(count) + 0.5) * ((highest - lowest) / count)
    angles, radii = np.arange(count) * np.pi * (3 - np.sqrt(5)), np.sqrt(1 - z * z)
    return np.c_[radii * np.cos(angles), radii * np.sin(angles), z]


def frame_along(z: Floats, rough_y: Floats) -> Floats:
    """The rotation whose rows are an x, a y near `rough_y`, and the direction of `z`."""
    z = z / np.linalg.norm(z)
    x = np.cross(rough_y, z)
    if np.linalg.norm(x) < 1e-6:
        x = np.cross(np.eye(3)[np.abs(z).argmin()], z)
    x /= np.linalg.norm(x)
    return np.array([x, np.cross(z, x), z])
