"""Random face shapes for the demo set: a 3-D layout, varied, posed and projected.

The unit is half a face's width; x runs right, y down and z towards the camera, from between the eyes.
"""

import numpy as np

# The subject's right side (the image's left) and the midline: iBUG index -> name, mirror index, x, y, z.
# Points from 68 on are not landmarks: they outline the top of the skull.
_HALF = {
    0: ("jaw_1", 16, -1.00, 0.04, -0.55),
    1: ("jaw_2", 15, -0.99, 0.31, -0.54),
    2: ("jaw_3", 14, -0.95, 0.58, -0.51),
    3: ("jaw_4", 13, -0.89, 0.84, -0.46),
    4: ("jaw_5", 12, -0.79, 1.08, -0.38),
    5: ("jaw_6", 11, -0.64, 1.29, -0.27),
    6: ("jaw_7", 10, -0.46, 1.46, -0.15),
    7: ("jaw_8", 9, -0.25, 1.59, -0.04),
    8: ("chin", 8, 0.00, 1.63, 0.00),
    17: ("brow_1", 26, -0.78, -0.19, -0.16),
    18: ("brow_2", 25, -0.66, -0.28, -0.04),
    19: ("brow_3", 24, -0.50, -0.31, 0.05),
    20: ("brow_4", 23, -0.33, -0.29, 0.10),
    21: ("brow_5", 22, -0.17, -0.24, 0.13),
    27: ("nose_root", 27, 0.00, -0.02, 0.13),
    28: ("nose_bridge_upper", 28, 0.00, 0.16, 0.22),
    29: ("nose_bridge_lower", 29, 0.00, 0.34, 0.31),
    30: ("nose_tip", 30, 0.00, 0.52, 0.40),
    31: ("nose_wing", 35, -0.22, 0.63, 0.14),
    32: ("nostril", 34, -0.11, 0.67, 0.21),
    33: ("nose_base", 33, 0.00, 0.70, 0.24),
    36: ("eye_outer", 45, -0.64, 0.000, -0.10),
    37: ("eye_top_outer", 44, -0.52, -0.076, -0.01),
    38: ("eye_top_inner", 43, -0.37, -0.074, 0.00),
    39: ("eye_inner", 42, -0.25, 0.020, -0.02),
    40: ("eye_bottom_inner", 47, -0.38, 0.053, -0.01),
    41: ("eye_bottom_outer", 46, -0.52, 0.055, -0.03),
    48: ("mouth_corner", 54, -0.38, 1.000, 0.04),
    49: ("upper_lip_side", 53, -0.24, 0.935, 0.15),
    50: ("upper_lip_peak", 52, -0.09, 0.895, 0.22),
    51: ("upper_lip_middle", 51, 0.00, 0.912, 0.23),
    57: ("lower_lip_middle", 57, 0.00, 1.145, 0.19),
    58: ("lower_lip_centre", 56, -0.12, 1.135, 0.18),
    59: ("lower_lip_side", 55, -0.26, 1.090, 0.12),
    60: ("inner_mouth_corner", 64, -0.33, 1.000, 0.06),
    61: ("inner_upper_lip", 63, -0.11, 0.995, 0.17),
    62: ("inner_upper_lip_middle", 62, 0.00, 1.005, 0.18),
    66: ("inner_lower_lip_middle", 66, 0.00, 1.010, 0.18),
    67: ("inner_lower_lip", 65, -0.11, 1.000, 0.17),
    68: ("temple", 74, -0.99, -0.45, -0.50),
    69: ("skull_side", 73, -0.86, -0.92, -0.45),
    70: ("skull_top", 72, -0.52, -1.28, -0.45),
    71: ("crown", 71, 0.00, -1.42, -0.45),
}


def _both_halves() -> tuple[list[str], np.ndarray]:
    names, layout = [""] * 75, np.zeros((75, 3))
    for index, (name, mirror, x, y, z) in _HALF.items():
        names[index], names[mirror] = (name, name) if index == mirror else (f"right_{name}", f"left_{name}")
        layout[index], layout[mirror] = (x, y, z), (-x, y, z)
    return names[:68], layout


NAMES, _LAYOUT = _both_halves()


def random_shape(rng: np.random.Generator) -> np.ndarray:
    """(75, 2): the 68 landmarks of a face without roll, then the top of its skull from left to right."""
    points = _LAYOUT.copy()
    _vary_identity(points, rng)
    _vary_expression(points, rng)
    yaw, pitch = rng.triangular(-1, 0, 1, 2) * np.radians([24, 15])
    x, y, z = points.T
    x, z = x * np.cos(yaw) + z * np.sin(yaw), z * np.cos(yaw) - x * np.sin(yaw)
    return np.stack([x, y * np.cos(pitch) + z * np.sin(pitch)], 1)


def _vary_identity(points: np.ndarray, rng: np.random.Generator) -> None:
    def vary(part: slice, stretch: tuple[float, float], shift: tuple[float, float]) -> None:
        """Stretch a part about its centre and move it outwards and down, alike on both sides."""
        flat = points[part, :2]
        side = np.stack([np.sign(flat[:, 0]), np.ones(len(flat))], 1)
        half = flat * side
        centre = half.mean(0) * [shift[0] > 0, 1]
        spread = rng.uniform(-1, 1, (2, 2))
        flat[:] = (half + (half - centre) * spread[0] * stretch + spread[1] * shift) * side

    vary(slice(17, 27), (0.10, 0.50), (0.025, 0.04))
    vary(slice(36, 48), (0.10, 0.18), (0.035, 0.02))
    vary(slice(27, 36), (0.18, 0.11), (0, 0.03))
    vary(slice(48, 68), (0.12, 0.25), (0, 0.03))
    points[36:48, 1] += rng.normal(0, 0.05) * (np.abs(points[36:48, 0]) - 0.45)  # slant of the eyes
    points[:17, 0] *= 1 + rng.uniform(-0.08, 0.16) * (points[:17, 1] / 1.4) ** 2  # pointed or square jaw
    points[:17, 1] *= rng.uniform(0.96, 1.06)
    points[:, 1] *= rng.uniform(0.92, 1.06)


def _vary_expression(points: np.ndarray, rng: np.random.Generator) -> None:
    x, y = points[:, 0], points[:, 1]
    smile = rng.uniform(-0.05, 1)
    gape = max(0, rng.normal(0.09 * smile, 0.07))
    y[48:68] = 1 + (y[48:68] - 1) * (1 - 0.2 * smile) - smile * 0.6 * x[48:68] ** 2
    x[48:68] *= 1 + 0.17 * smile
    lower_lip = [55, 56, 57, 58, 59, 65, 66, 67]
    y[lower_lip] += gape * (1 - (x[lower_lip] / x[54]) ** 2)
    y[:17] += 0.7 * gape * (y[:17] / y[8]) ** 3
    y[17:27] -= rng.normal(0, 0.02) + rng.normal(0, 0.012, 2).repeat(5)
    y[[37, 38, 43, 44]] += rng.uniform(-0.012, 0.015)
    y[[40, 41, 46, 47]] -= 0.012 * smile
