"""The fused CPU kernel: from an image and points to features, and on through a linear stage.

It stands in for the tensor ops of `Stage` and `ConfidenceEstimator`, and tests hold the two equal.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from torchaam.backends.cpu.compiling import entry_point, inner
from torchaam.backends.cpu.features import hog_features, interpolate, padded, scratch_size, warp_features
from torchaam.backends.cpu.products import block_products, joint_product, sums_size
from torchaam.backends.cpu.simd import LANES, f32, u64
from torchaam.model.confidence import DOUBTFUL_ERROR, ERROR_PER_ODDS, OUT_OF_VIEW, STILL_LIKELY, WORST_ERROR
from torchaam.model.stage import SHARPNESS


class PackedStage(NamedTuple):
    """A linear stage or a confidence estimator. The arrays are its tensors' own memory."""

    mean: ndarray  # (P, 2)
    landmarks: ndarray  # (L,) that the first blocks sit on; empty for a warp, whose vertices are all P
    centres: ndarray  # (..., 2) of the other blocks or vertices, in the mean shape's frame
    corners: ndarray  # (G, 3) of a warp; empty for blocks
    weights: ndarray  # (G, 3)
    sides: ndarray  # (2,)
    pooling: ndarray  # (cells, samples - 1)
    floor: float
    usual: ndarray  # (B, F), or empty
    probes: ndarray  # (K, P, 2), or empty
    joint: bool
    R: ndarray  # (1, B × F, O) if joint, else (P, F, O)
    bias: ndarray  # (1, O) or (P, O)
    update: ndarray  # (1, O or 4P, 2P); of an estimator, its (1, P, P) links
    update_bias: ndarray  # (2P,) or (P,)
    logit_weights: ndarray  # (4,) of an estimator
    error_weights: ndarray  # (5,)
    error_bias: ndarray  # (P,)
    likelihood_weights: ndarray  # (5,)
    iterations: int  # 0 for an estimator
    tolerance: float


@inner
def _align(mean: ndarray, points: ndarray) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """The pose of `points` (P, 2): scale × cos, scale × sin, x and y."""
    count = len(points)
    x, y, cos, sin, norm = f32(0), f32(0), f32(0), f32(0), f32(0)
    for p in range(count):
        x, y = x + points[p, 0], y + points[p, 1]
    x, y = x / f32(count), y / f32(count)
    for p in range(count):
        dx, dy = points[p, 0] - x, points[p, 1] - y
        cos, sin = cos + (mean[p, 0] * dx + mean[p, 1] * dy), sin + (mean[p, 0] * dy - mean[p, 1] * dx)
        norm += mean[p, 0] * mean[p, 0] + mean[p, 1] * mean[p, 1]
    return cos / norm, sin / norm, x, y


@inner
def _place(points: ndarray, pose: tuple[float, ...], stage: PackedStage, blocks: ndarray) -> None:
    """Fill `blocks` (B, 3, 2) as the sampler would. Of a warp's vertices, only the centres count."""
    cos, sin, x, y = pose
    on_landmarks = len(blocks) - len(stage.centres)
    for b in range(len(blocks)):
        if b < on_landmarks:
            p = min(u64(stage.landmarks[b] if len(stage.landmarks) else b), u64(len(points) - 1))
            blocks[b, 0, 0], blocks[b, 0, 1] = points[p, 0], points[p, 1]
        else:
            dx, dy = stage.centres[b - on_landmarks, 0], stage.centres[b - on_landmarks, 1]
            blocks[b, 0, 0], blocks[b, 0, 1] = cos * dx - sin * dy + x, sin * dx + cos * dy + y
        blocks[b, 1, 0], blocks[b, 1, 1] = cos * stage.sides[0], sin * stage.sides[0]
        blocks[b, 2, 0], blocks[b, 2, 1] = -sin * stage.sides[1], cos * stage.sides[1]


@inner
def _predict(
    image: ndarray,
    view: ndarray,
    stage: PackedStage,
    blocks: ndarray,
    scratch: ndarray,
    sums: ndarray,
    out: ndarray,
) -> None:
    """Fill `out` with the predictor's outputs."""
    if len(stage.corners):
        warp_features(image, view, blocks[:, 0], stage.corners, stage.weights, scratch)
    else:
        hog_features(image, view, blocks, stage.pooling, stage.floor, stage.usual, scratch)
    if stage.joint:
        joint_product(scratch, len(stage.corners) or len(blocks), stage.R, stage.bias[0], sums, out)
    else:
        block_products(scratch, stage.R, stage.bias, out)


@inner
def _shift(points: ndarray, pose: tuple[float, ...], offsets: ndarray, blocks: ndarray) -> None:
    """Put each landmark's block at its offset (P, 2), which is in the mean shape's frame."""
    for p in range(len(points)):
        blocks[p, 0, 0] = points[p, 0] + (pose[0] * offsets[p, 0] - pose[1] * offsets[p, 1])
        blocks[p, 0, 1] = points[p, 1] + (pose[1] * offsets[p, 0] + pose[0] * offsets[p, 1])


@inner
def _best_match(outputs: ndarray, probes: ndarray, out: ndarray) -> None:
    """Fill `out` with the (P, 2) votes, from each probe's (P, 3) `outputs`."""
    for p in range(probes.shape[1]):
        best, total, x, y = outputs[0, 3 * p + 2], f32(0), f32(0), f32(0)
        for k in range(len(probes)):
            best = max(best, outputs[k, 3 * p + 2])
        for k in range(len(probes)):
            weight = np.exp(f32(SHARPNESS) * (outputs[k, 3 * p + 2] - best))
            x += weight * (probes[k, p, 0] + outputs[k, 3 * p])
            y += weight * (probes[k, p, 1] + outputs[k, 3 * p + 1])
            total += weight
        out[2 * p], out[2 * p + 1] = x / total, y / total


@inner
def _gate(count: int, outputs: ndarray) -> None:
    """Turn (P, 3) steps and matches into (P, 2) votes, in place."""
    for p in range(count):
        gate = min(max(outputs[3 * p + 2], f32(0)), f32(1))
        outputs[2 * p], outputs[2 * p + 1] = gate * outputs[3 * p], gate * outputs[3 * p + 1]


@inner
def _deviation(mean: ndarray, points: ndarray, pose: tuple[float, ...], out: ndarray) -> None:
    cos, sin, x, y = pose
    shrink = f32(1) / (cos * cos + sin * sin)
    for p in range(len(points)):
        dx, dy = (points[p, 0] - x) * shrink, (points[p, 1] - y) * shrink
        out[2 * p], out[2 * p + 1] = cos * dx + sin * dy - mean[p, 0], cos * dy - sin * dx - mean[p, 1]


@inner
def _estimate(
    image: ndarray,
    view: ndarray,
    evidence: ndarray,
    linked: ndarray,
    stage: PackedStage,
    size: float,
    points: ndarray,
) -> float:
    """From (P, 3) outputs, then (P, 2) deviations: put (P, 2) expected errors and likelihoods in `points`."""
    count, match, step, deviation = len(points), f32(0), f32(0), f32(0)
    for p in range(count):
        evidence[3 * p] = np.sqrt(evidence[3 * p] ** 2 + evidence[3 * p + 1] ** 2)
        dx, dy = evidence[3 * count + 2 * p], evidence[3 * count + 2 * p + 1]
        match, step = match + evidence[3 * p + 2], step + evidence[3 * p]
        deviation += np.sqrt(dx * dx + dy * dy)
    match, step, deviation = match / f32(count), step / f32(count), deviation / f32(count)
    w, e, v = stage.logit_weights, stage.error_weights, stage.likelihood_weights
    logit = w[0] * match + w[1] * step + w[2] * deviation + w[3]
    least = f32(min(DOUBTFUL_ERROR - ERROR_PER_ODDS * logit, WORST_ERROR) if logit < 0 else 0)
    for p in range(count):
        own_match, own_step = evidence[3 * p + 2], evidence[3 * p]
        log_error = e[0] * own_match + e[1] * own_step + (e[2] * match + e[3] * step + e[4] * deviation)
        odds = v[0] * own_match + v[1] * own_step + (v[2] * match + v[3] * step + v[4] * deviation)
        x = view[0, 0] * points[p, 0] + view[0, 1] * points[p, 1]
        y = view[1, 0] * points[p, 0] + view[1, 1] * points[p, 1]
        inset = min(x, y, f32(image[2] - 1) - x, f32(image[1] - 1) - y)
        in_view = min(max(f32(1) + inset / (f32(OUT_OF_VIEW) * size), f32(0)), f32(1))
        points[p, 0] = size * max(np.exp(min(log_error + stage.error_bias[p], f32(0))), least)
        points[p, 1] = in_view / (f32(1) + np.exp(-min(odds + linked[p], logit + f32(STILL_LIKELY))))
    return logit


@entry_point
def run(
    table: ndarray, views: ndarray, start: ndarray, stage: PackedStage, out: ndarray, logits: ndarray
) -> None:
    """Take (N, P, 2) points through a stage into `out`, of the same shape. An estimator gives `_estimate`."""
    count, outputs = start.shape[1], stage.R.shape[2]
    on_landmarks = count if len(stage.corners) else len(stage.landmarks)
    blocks = np.empty((on_landmarks + len(stage.centres), 3, 2), f32)
    scratch = np.empty(scratch_size(len(blocks), stage.pooling) + 3 * (len(stage.corners) + LANES), f32)
    evidence, step = np.zeros(5 * count + outputs + LANES, f32), np.zeros(2 * count + LANES, f32)
    probed = np.empty((len(stage.probes), 3 * count + LANES), f32)
    sums = np.empty(sums_size(max(outputs, 2 * count)), f32)
    for n in range(len(out)):
        points = out[n]
        for p in range(count):
            points[p, 0], points[p, 1] = start[n, p, 0], start[n, p, 1]
        for _ in range(max(stage.iterations, 1)):
            pose = _align(stage.mean, points)
            _place(points, pose, stage, blocks)
            for k in range(max(len(stage.probes), 1)):
                if len(stage.probes):
                    _shift(points, pose, stage.probes[k], blocks)
                _predict(
                    table[n, 0],
                    views[n],
                    stage,
                    blocks,
                    scratch,
                    sums,
                    probed[k] if len(stage.probes) else evidence,
                )
            if len(stage.probes):
                _best_match(probed, stage.probes, evidence)
            elif stage.iterations and not stage.joint and outputs == 3:
                _gate(count, evidence)
            if not stage.joint:
                _deviation(stage.mean, points, pose, evidence[count * (2 if stage.iterations else 3) :])
            if stage.iterations == 0:
                for p in range(count):
                    scratch[p] = evidence[3 * p + 2]
                joint_product(scratch, count, stage.update, stage.update_bias, sums, step)
                size = np.sqrt(pose[0] * pose[0] + pose[1] * pose[1])
                logits[n] = _estimate(table[n, 0], views[n], evidence, step, stage, size, points)
                break
            joint_product(evidence, stage.update.shape[1], stage.update, stage.update_bias, sums, step)
            cos, sin, moved = pose[0], pose[1], f32(0)
            for p in range(count):
                dx, dy = step[2 * p], step[2 * p + 1]
                points[p, 0] += cos * dx - sin * dy
                points[p, 1] += sin * dx + cos * dy
                moved += dx * dx + dy * dy
            if moved < stage.tolerance**2 * count:
                break


@entry_point
def sample(table: ndarray, views: ndarray, positions: ndarray, out: ndarray) -> None:
    """(N, 4) images and (N, M, 2) positions to (N, M) intensities."""
    count = positions.shape[1]
    buffer = np.empty((3, padded(count, LANES)), f32)
    xs, ys, values = buffer[0], buffer[1], buffer[2]
    for n in range(len(out)):
        (a, b), (c, d) = (views[n, 0, 0], views[n, 0, 1]), (views[n, 1, 0], views[n, 1, 1])
        for i in range(count):
            x, y = positions[n, i, 0], positions[n, i, 1]
            xs[i], ys[i] = a * x + b * y, c * x + d * y
        interpolate(table[n], xs, ys, count, values)
        for i in range(count):
            out[n, i] = values[i]


@entry_point
def describe(
    table: ndarray,
    views: ndarray,
    blocks: ndarray,
    pooling: ndarray,
    floor: float,
    usual: ndarray,
    out: ndarray,
) -> None:
    """(N, planes, 4) images and (N, B, 3, 2) blocks to (N, B, F) features."""
    _, count, features = out.shape
    scratch = np.empty(scratch_size(count, pooling), f32)
    for n in range(len(out)):
        hog_features(table[n, 0], views[n], blocks[n], pooling, floor, usual, scratch)
        for block in range(count):
            lane = scratch[block // LANES * LANES * features + block % LANES :]
            for feature in range(features):
                out[n, block, feature] = lane[feature * LANES]
