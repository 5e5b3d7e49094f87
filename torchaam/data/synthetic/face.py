"""Paint a portrait whose features pass through given landmarks. The unit is half a face's width."""

import numpy as np
from scipy.interpolate import CubicSpline

from torchaam.data.synthetic.canvas import Canvas

_DOWN = np.array([0.0, 1.0])
_ANGLES = np.linspace(-np.pi, np.pi, 1024)


def paint_portrait(canvas: Canvas, points: np.ndarray, rng: np.random.Generator) -> None:
    """`points` (75, 2) are as `random_shape` gives them."""
    skin = rng.uniform(0.42, 0.86)
    hair = rng.uniform(0.06, 0.25) if rng.random() < 0.7 else rng.uniform(0.3, 0.55)
    long_hair = rng.random() < 0.4
    light = np.array([rng.uniform(-1, 1), rng.uniform(-0.8, 0.05), 1])
    light /= np.linalg.norm(light)
    centre = points[[0, 16]].mean(0)

    head = canvas.around(points, 0.45)
    radius = _relative_radius(head, np.concatenate([points[68:], points[16::-1]]), centre)
    strands = _strands(canvas, points[71] + [rng.uniform(-0.6, 0.6), 0.05], rng)
    if long_hair:
        x, y = canvas.offsets(centre)
        depth = rng.uniform(1.15, 1.3) - np.sqrt(x**2 + (np.minimum(y, 0) / 1.25) ** 2)
        cover = canvas.inside(depth, 0.04) * canvas.inside(rng.uniform(0.5, 1.5) + strands - y, 0.2)
        canvas.paint(cover, hair * strands * (1 - depth.clip(0, 0.5)))
    _paint_body(canvas, points, skin, light, rng)
    if not long_hair:
        _paint_ears(head, points, skin, light)

    face = Canvas(head.x, head.y, head.pixel, skin * (1 + 0.018 * head.noise(rng, 0.2)))
    face.darken(0.02 * face.noise(rng, 0.03))
    if not long_hair and rng.random() < 0.4:
        _paint_beard(face, points, hair, rng)
    _paint_creases(face, points, rng)
    _paint_brows(face, points, min(hair, 0.4 * skin), rng)
    _paint_eyes(face, points, skin, light, rng)
    _paint_mouth(face, points, skin, rng)
    shading = face.shading(
        _relief(face, points, radius), light, rng.uniform(0.4, 0.65), rng.uniform(0.03, 0.12)
    )
    head.paint(head.inside(1 - radius), face.tone * shading)
    if rng.random() < 0.2:
        _paint_glasses(head, points, rng)

    x, y = head.offsets(centre)
    parting = x - float(points[27, 0] - centre[0]) - rng.uniform(-0.35, 0.35)
    hairline = rng.uniform(-1.05, -0.75) + 0.12 * parting**2 + 0.75 * np.minimum(x**2, 1.5) ** 3
    if long_hair:
        hairline += rng.uniform(0, 0.4) * np.abs(parting) - 0.08
    strands = Canvas(canvas.x, canvas.y, canvas.pixel, strands).around(points, 0.45).tone
    depth = np.minimum(hairline, 0.6 if long_hair else -0.1) + 0.2 * (strands - 1) - y
    outer = 1.03 + rng.uniform(0.06, 0.17) * (0.9 * long_hair + 0.3 - y).clip(0, 1) + 0.04 * (strands - 1)
    head.darken(0.25 * head.inside(depth + 0.05, 0.25) * head.inside(1 - radius))
    sheen = 1 + (0.7 - hair) * head.blobs((centre + light[:2] * [0.8, 0.3] - _DOWN, 0.5, 0.2, 1))
    head.paint(head.inside(depth, 0.09) * head.inside(outer - radius, 0.03), hair * strands * sheen)


def _angle_index(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return ((np.arctan2(y, x) + np.pi) * (1023 / (2 * np.pi)) + 0.5).astype(np.intp)


def _relative_radius(canvas: Canvas, outline: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """0 at `centre` and 1 on the smooth closed curve through `outline` (P, 2), which runs clockwise."""
    x, y = (np.concatenate([outline, outline[:1]]) - centre).T
    reach = CubicSpline(np.unwrap(np.arctan2(y, x)), np.hypot(x, y), bc_type="periodic")(_ANGLES)
    return canvas.distance(centre) / reach.astype(np.float32)[_angle_index(*canvas.offsets(centre))]


def _strands(canvas: Canvas, parting: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Streaks about 1 that spring from `parting` and fall down both sides."""
    streaks = sum(
        np.interp(_ANGLES, np.linspace(-np.pi, np.pi, n), rng.normal(0, 0.16, n)) for n in (50, 260)
    )
    x, y = canvas.offsets(parting)
    waves = rng.uniform(0, 0.04) * np.sin(y * rng.uniform(4, 10))
    fade = (canvas.distance(parting) * 1.5).clip(0.3, 1)  # streaks alias where they meet
    return 1 + fade * np.asarray(streaks, np.float32)[_angle_index(y - 0.9 * x**2, x + waves)]


def _relief(canvas: Canvas, points: np.ndarray, radius: np.ndarray) -> np.ndarray:
    dome = 0.85 * np.sqrt((1.06 - radius**2 * (0.6 + 0.4 * radius)).clip(0.01))
    return (
        dome
        + canvas.blobs(
            (points[27:31].mean(0), 0.45, 0.8, 0.10),  # carries the face's front round with the pose
            (points[[19, 20, 23, 24]], 0.17, 0.10, 0.025),
            (points[36:48].reshape(2, 6, 2).mean(1), 0.20, 0.13, -0.075),
            (points[36:48].reshape(2, 6, 2).mean(1), 0.11, 0.07, 0.04),
            ((points[[41, 46]] + points[[48, 54]] * 0.7) / 1.7 + [[-0.08, 0], [0.08, 0]], 0.2, 0.2, 0.055),
            (points[28], 0.085, 0.15, 0.05),
            (points[29], 0.095, 0.12, 0.075),
            (points[30], 0.11, 0.09, 0.145),
            (points[[31, 35]] + [[0.04, -0.05], [-0.04, -0.05]], 0.05, 0.055, 0.065),
            (points[51], 0.22, 0.07, 0.035),
            (points[[57, 66]].mean(0), 0.17, 0.05, 0.04),
            (points[8] - 0.2 * _DOWN, 0.22, 0.12, 0.06),
        )
    )


def _paint_body(
    canvas: Canvas, points: np.ndarray, skin: float, light: np.ndarray, rng: np.random.Generator
) -> None:
    top = np.array([1.15 * points[[0, 16], 0].mean(), 0.5])
    body = canvas.around(np.array([top - [4, 0], top + 9]), 0)
    x, y = body.offsets(top)
    width = rng.uniform(0.58, 0.74) + 0.15 * (y - 0.8).clip(0) ** 2
    across = (x / width).clip(-1, 1)
    lit = 0.45 + 0.4 * (float(light[0]) * across + float(light[2]) * np.sqrt(1 - across**2))
    chin_shadow = body.blobs((points[8] - 0.3 * light[:2] - 0.15 * _DOWN, 0.6, 0.28, 0.42))
    body.paint(body.inside(width - np.abs(x)), skin * lit * (1 - chin_shadow))
    shoulders = y - 0.95 - 0.3 * np.abs(x) - (x**2 / 6) ** 4
    neckline = y - rng.uniform(1.55, 2) + 1.3 * x**2
    cloth = rng.uniform(0.08, 0.8) * (1 + 0.04 * body.noise(rng, 0.3) + 0.15 * float(light[0]) * x)
    body.paint(body.inside(np.minimum(shoulders, neckline), 0.02), cloth)


def _paint_ears(canvas: Canvas, points: np.ndarray, skin: float, light: np.ndarray) -> None:
    turn = points[27, 0] - points[[0, 16], 0].mean()
    for side, root in ((-1, points[:2].mean(0)), (1, points[15:17].mean(0))):
        centre = root + np.array([0.03 * side - 0.35 * turn, 0.02])
        ear = canvas.around(centre[None], 0.4)
        distance = ear.distance(centre, 2.3)
        tone = skin * (0.7 + 0.2 * side * light[0]) * (0.65 + 0.35 * ear.inside(distance - 0.075, 0.04))
        ear.paint(ear.inside(0.125 - distance), tone)


def _paint_beard(canvas: Canvas, points: np.ndarray, hair: float, rng: np.random.Generator) -> None:
    edge = np.array([points[1], points[[3, 31]].mean(0) + 0.1 * _DOWN, points[33] + 0.05 * _DOWN])
    edge = np.array([*edge, points[[13, 35]].mean(0) + 0.1 * _DOWN, points[15]])
    cover = canvas.inside(canvas.below(edge), 0.14) * (1 - canvas.blobs((points[57], 0.25, 0.09, 0.8)))
    canvas.paint(cover * rng.uniform(0.25, 0.85), hair * (1 + 0.3 * canvas.noise(rng, 0.025)))


def _paint_creases(canvas: Canvas, points: np.ndarray, rng: np.random.Generator) -> None:
    canvas = canvas.around(points[17:68], 0.3)
    age = rng.uniform(0.2, 1)
    outwards = np.array([[-1, 0], [1, 0]])
    wings, corners = points[[31, 35]] + 0.05 * outwards, points[[48, 54]] + 0.08 * outwards
    along = np.linspace(0, 1, 8)[:, None, None]
    folds = wings + (corners - wings) * along ** np.array([0.7, 1.1])
    canvas.darken(
        canvas.blobs(
            (folds, 0.03, 0.04, 0.06 * age),
            (points[[32, 34]] - 0.022 * _DOWN, 0.042, 0.02, 0.68),
            (points[[31, 35]] + 0.02 * outwards - 0.04 * _DOWN, 0.018, 0.045, 0.22),
            (points[[31, 35]], 0.03, 0.016, 0.2),
            (points[33], 0.1, 0.025, 0.2),
            (points[[39, 42]] - 0.04 * _DOWN, 0.07, 0.08, 0.13),
            (points[[37, 38, 43, 44]] - 0.03 * _DOWN, 0.11, 0.06, rng.uniform(0.05, 0.18)),
            (points[[40, 41, 46, 47]] + 0.08 * _DOWN, 0.08, 0.025, 0.1 * age),
            (points[[48, 54]], 0.035, 0.03, 0.3),
            (points[57] + 0.06 * _DOWN, 0.15, 0.035, 0.2),
        )
    )


def _paint_brows(canvas: Canvas, points: np.ndarray, hair: float, rng: np.random.Generator) -> None:
    thickness, density = rng.uniform(0.025, 0.055), rng.uniform(0.65, 0.95)
    for brow, taper in ((points[17:22], [0.35, 1.15]), (points[22:27], [1.15, 0.35])):
        part = canvas.around(brow, 0.12)
        depth = thickness * np.interp(part.x, brow[[0, -1], 0], taper) - np.abs(part.below(brow))
        cover = part.inside(depth, 0.03) * part.between(brow, 0.06)
        part.paint(cover * (density + 0.12 * part.noise(rng, 0.02)).clip(0, 1), hair)


def _paint_eyes(
    canvas: Canvas, points: np.ndarray, skin: float, light: np.ndarray, rng: np.random.Generator
) -> None:
    gaze, iris, lashes = rng.normal(0, 0.02), rng.uniform(0.1, 0.4), rng.uniform(0.008, 0.018)
    for eye in (points[36:42], points[42:48]):
        part = canvas.around(eye, 0.12)
        top, bottom, span = part.below(eye[:4]), part.below(eye[[0, 5, 4, 3]]), part.between(eye[:4], 0.02)
        centre = eye[[1, 2, 4, 5]].mean(0) + np.array([gaze, -0.012])
        distance = part.distance(centre)
        ball = 0.4 + 0.5 * skin - 1.3 * distance
        ball += part.inside(0.085 - distance) * (iris * (1.4 - 8 * distance) - ball)
        ball *= (1 - 0.85 * part.inside(0.036 - distance)) * (0.55 + 9 * top.clip(0, 0.05))
        ball += part.blobs((centre + 0.04 * light[:2], 0.013, 0.013, 0.7))
        part.paint(part.inside(np.minimum(top, -bottom)) * span, ball)
        part.darken(0.22 * part.inside(0.008 - np.abs(top + 0.055), 0.015) * span)
        part.darken(0.3 * part.inside(0.005 - np.abs(bottom)) * span)
        part.darken(0.8 * part.inside(lashes - np.abs(top), 0.005) * span)


def _paint_mouth(canvas: Canvas, points: np.ndarray, skin: float, rng: np.random.Generator) -> None:
    part = canvas.around(points[48:68], 0.1)
    top, bottom = part.below(points[48:55]), part.below(points[[48, 59, 58, 57, 56, 55, 54]])
    upper, lower = part.below(points[60:65]), part.below(points[[60, 67, 66, 65, 64]])
    lips = part.inside(np.minimum(top, -bottom), 0.015) * part.between(points[48:55])
    gleam = part.blobs((points[[57, 66]].mean(0), 0.12, 0.025, 0.18))
    part.paint(lips, skin * (rng.uniform(0.58, 0.8) - 0.1 * part.inside(-upper) + gleam))
    x, _ = part.offsets(points[62])
    teeth = (0.45 + 0.45 * skin) * (1 - 5 * x**2).clip(0) * (1 - 0.2 * np.cos(x * 34) ** 8)
    span = part.between(points[60:65], 0.06)
    part.paint(part.inside(np.minimum(upper, -lower)) * span, 0.06 + teeth * part.inside(0.09 - upper))
    part.darken(0.55 * part.inside(0.008 - np.abs(upper), 0.01) * span)


def _paint_glasses(canvas: Canvas, points: np.ndarray, rng: np.random.Generator) -> None:
    part = canvas.around(points[36:48], 0.4)
    eyes = points[36:48].reshape(2, 6, 2).mean(1) + np.array([0.3 * (points[28, 0] - points[27, 0]), 0.04])
    x, y = part.offsets(eyes.mean(0))
    apart, power = float(eyes[1, 0] - eyes[0, 0]) / 2, rng.uniform(2.2, 4)
    lens = np.abs(np.abs(x) - 1.04 * apart) ** power + np.abs(y * rng.uniform(1.2, 1.55)) ** power
    outside = lens ** (1 / power) - 0.8 * apart
    sides = points[[0, 16]]
    bars = np.maximum(np.abs(y + 0.09), -outside) + 1 - part.between(sides)
    part.paint(0.08 * part.inside(-outside), 0.8)
    frame = part.inside(rng.uniform(0.01, 0.028) - np.minimum(np.abs(outside), bars))
    part.paint(0.9 * frame, rng.uniform(0.04, 0.25))
