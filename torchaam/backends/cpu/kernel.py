"""The fused CPU kernel: from an image and points to features, and on through the stages.

It stands in for the tensor ops of `Stage` and `ConfidenceEstimator`, and tests hold the two equal.
"""

import math

import numpy as np
from numpy import ndarray

from torchaam.backends.cpu.compiling import entry_point, inner
from torchaam.backends.cpu.features import hog_features, warp_features
from torchaam.backends.cpu.memory import (
    Floats,
    Integers,
    ahead,
    aligned,
    data,
    f32,
    floats,
    integers,
    larger,
    smaller,
    within,
)
from torchaam.backends.cpu.predictors import additive_sum, block_products, joint_product
from torchaam.backends.cpu.records import Record
from torchaam.backends.cpu.sampling import interpolate
from torchaam.backends.cpu.simd import LANES
from torchaam.model.confidence import DOUBTFUL_ERROR, ERROR_PER_ODDS, OUT_OF_VIEW, STILL_LIKELY, WORST_ERROR
from torchaam.model.stage import SHARPNESS

Pose = tuple[f32, f32, f32, f32]  # scale × cos, scale × sin, x and y


@inner
def _align(mean: Floats, points: Floats, count: int) -> Pose:
    x, y, cos, sin, norm = f32(0), f32(0), f32(0), f32(0), f32(0)
    for i in range(0, 2 * count, 2):
        x, y = x + points[i], y + points[i + 1]
    x, y = x / f32(count), y / f32(count)
    for i in range(0, 2 * count, 2):
        dx, dy, mean_x, mean_y = points[i] - x, points[i + 1] - y, mean[i], mean[i + 1]
        cos, sin = cos + (mean_x * dx + mean_y * dy), sin + (mean_x * dy - mean_y * dx)
        norm += mean_x * mean_x + mean_y * mean_y
    return cos / norm, sin / norm, x, y


@inner
def _place(points: Floats, pose: Pose, stage: Record, probe: int, blocks: Floats) -> None:
    """Fill `blocks` (B, 3, 2) as the sampler would. Of a warp's vertices, only the centres count."""
    cos, sin, pose_x, pose_y = pose
    width, height = floats(stage.sides)[0], floats(stage.sides)[1]
    for b in range(stage.places):
        x, y, offset = pose_x, pose_y, stage.centres + 8 * (b - stage.on_landmarks)
        if b < stage.on_landmarks:
            p = within(integers(stage.landmarks)[b], stage.count) if stage.landmarks else b
            x, y = points[2 * p], points[2 * p + 1]
            offset = stage.probes + 8 * (probe * stage.count + p) if stage.probes else 0
        if offset:  # in the mean shape's frame
            dx, dy = floats(offset)[0], floats(offset)[1]
            x, y = x + (cos * dx - sin * dy), y + (sin * dx + cos * dy)
        block = ahead(blocks, 6 * b)
        block[0], block[1], block[2], block[3] = x, y, cos * width, sin * width
        block[4], block[5] = -sin * height, cos * height


@inner
def _best_match(outputs: Floats, stage: Record, votes: Floats) -> None:
    """Fill the (P, 2) `votes` from the probes' (K, P, 3) `outputs`."""
    count, probes = stage.count, floats(stage.probes)
    for p in range(count):
        best, total, x, y = outputs[3 * p + 2], f32(0), f32(0), f32(0)
        for k in range(p, stage.probe_count * count, count):
            best = larger(outputs[3 * k + 2], best)
        for k in range(p, stage.probe_count * count, count):
            weight = math.exp(f32(SHARPNESS) * (outputs[3 * k + 2] - best))
            x += weight * (probes[2 * k] + outputs[3 * k])
            y += weight * (probes[2 * k + 1] + outputs[3 * k + 1])
            total += weight
        votes[2 * p], votes[2 * p + 1] = x / total, y / total


@inner
def _deviation(points: Floats, pose: Pose, stage: Record, out: Floats) -> None:
    cos, sin, x, y = pose
    shrink, mean = f32(1) / (cos * cos + sin * sin), floats(stage.mean)
    for i in range(0, 2 * stage.count, 2):
        dx, dy = (points[i] - x) * shrink, (points[i + 1] - y) * shrink
        out[i], out[i + 1] = cos * dx + sin * dy - mean[i], cos * dy - sin * dx - mean[i + 1]


@inner
def _estimate(
    image: Integers,
    view: Floats,
    points: Floats,
    size: float,
    stage: Record,
    evidence: Floats,  # (P, 3) outputs, then (P, 2) deviations
    linked: Floats,  # (P,)
    errors: Floats,
    likelihoods: Floats,
) -> float:
    """Fill the (P,) `errors` and `likelihoods`, and give the log odds."""
    count, match, step, deviation = stage.count, f32(0), f32(0), f32(0)
    for p in range(count):
        x, y, dx, dy = (
            evidence[3 * p],
            evidence[3 * p + 1],
            evidence[3 * count + 2 * p],
            evidence[3 * count + 2 * p + 1],
        )
        evidence[3 * p] = math.sqrt(x * x + y * y)
        match, step = match + evidence[3 * p + 2], step + evidence[3 * p]
        deviation += math.sqrt(dx * dx + dy * dy)
    match, step, deviation = match / f32(count), step / f32(count), deviation / f32(count)
    weights = stage.estimator
    w, e, v = floats(weights.logit_weights), floats(weights.error_weights), floats(weights.likelihood_weights)
    logit = w[0] * match + w[1] * step + w[2] * deviation + w[3]
    least = f32(smaller(DOUBTFUL_ERROR - ERROR_PER_ODDS * logit, WORST_ERROR) if logit < 0 else 0.0)
    for p in range(count):
        own_match, own_step = evidence[3 * p + 2], evidence[3 * p]
        log_error = e[0] * own_match + e[1] * own_step + (e[2] * match + e[3] * step + e[4] * deviation)
        odds = v[0] * own_match + v[1] * own_step + (v[2] * match + v[3] * step + v[4] * deviation)
        x = view[0] * points[2 * p] + view[1] * points[2 * p + 1]
        y = view[2] * points[2 * p] + view[3] * points[2 * p + 1]
        inset = smaller(smaller(x, y), smaller(f32(image[2] - 1) - x, f32(image[1] - 1) - y))
        in_view = smaller(f32(1), larger(f32(0), f32(1) + inset / (f32(OUT_OF_VIEW) * size)))
        errors[p] = size * larger(least, math.exp(smaller(f32(0), log_error + floats(weights.error_bias)[p])))
        likelihoods[p] = in_view / (f32(1) + math.exp(-smaller(logit + f32(STILL_LIKELY), odds + linked[p])))
    return logit


@entry_point
def run(
    table: ndarray,  # (N, planes, 4)
    views: ndarray,  # (N, 2, 2)
    stages: ndarray,  # (S,) records, of which the last may be an estimator's
    steps: ndarray,  # (N, 1 + stages, P, 2), with the start filled in
    logits: ndarray,  # (N,)
    landmarks: ndarray,  # (2, N, P): expected errors and likelihoods
    scratch: ndarray,  # (5, the most `PackedStage.room`)
    first: int,
    last: int,
    warps: bool | None,  # None if no stage samples a warp; numba then compiles none of that code
) -> None:
    """Take the objects from `first` and before `last` through the stages, one stage at a time."""
    count, room = steps.shape[2], scratch.shape[1]
    features = aligned(scratch)
    blocks, evidence = ahead(features, room), ahead(features, 2 * room)
    step, spare = ahead(features, 3 * room), ahead(features, 4 * room)
    for index in range(stages.shape[0]):
        stage = stages[index]
        for n in range(first, last):
            image, view = ahead(data(table), 4 * table.shape[1] * n), ahead(data(views), 4 * n)
            points = ahead(data(steps), 2 * count * (n * steps.shape[1] + index))
            if stage.iterations:
                for i in range(2 * count):
                    points[2 * count + i] = points[i]
                points = ahead(points, 2 * count)
            for _ in range(stage.iterations or 1):
                pose = _align(floats(stage.mean), points, count)
                cos, sin = pose[0], pose[1]
                for probe in range(stage.probe_count or 1):
                    _place(points, pose, stage, probe, blocks)
                    if warps is not None and stage.warp.pixels:
                        warp_features(image, view, blocks, stage.places, stage.warp, features)
                    else:
                        hog_features(image, view, blocks, stage.hog, features)
                    if warps is not None and stage.additive.sets:
                        additive_sum(features, stage.predictor, stage.additive, spare, evidence)
                    elif stage.joint:
                        joint_product(features, stage.hog.blocks, stage.predictor, evidence)
                    else:
                        outputs = ahead(spare, 3 * count * probe) if stage.probes else evidence
                        block_products(features, count, stage.predictor, outputs)
                inputs = evidence
                if not stage.joint:
                    if stage.probes:
                        _best_match(spare, stage, evidence)
                    elif not stage.iterations:
                        inputs = spare
                        for p in range(count):
                            inputs[p] = evidence[3 * p + 2]
                    elif stage.predictor.outputs == 3:
                        for p in range(count):
                            gate = smaller(f32(1), larger(f32(0), evidence[3 * p + 2]))
                            evidence[2 * p], evidence[2 * p + 1] = (
                                gate * evidence[3 * p],
                                gate * evidence[3 * p + 1],
                            )
                    _deviation(points, pose, stage, ahead(evidence, count * (2 if stage.iterations else 3)))
                joint_product(inputs, np.int64(0), stage.update, step)
                if not stage.iterations:
                    errors = ahead(data(landmarks), n * count)
                    size, likelihoods = (
                        math.sqrt(cos * cos + sin * sin),
                        ahead(errors, steps.shape[0] * count),
                    )
                    data(logits)[n] = _estimate(
                        image, view, points, size, stage, evidence, step, errors, likelihoods
                    )
                    break
                moved = f32(0)
                for i in range(0, 2 * count, 2):
                    dx, dy = step[i], step[i + 1]
                    points[i] += cos * dx - sin * dy
                    points[i + 1] += sin * dx + cos * dy
                    moved += dx * dx + dy * dy
                if moved < stage.tolerance * stage.tolerance * f32(count):
                    break


@entry_point
def sample(table: ndarray, views: ndarray, positions: ndarray, scratch: ndarray, out: ndarray) -> None:
    """(N, 4) images and (N, M, 2) positions to (N, M) intensities. `scratch` is (3, M + LANES)."""
    count, xs = positions.shape[1], aligned(scratch)
    ys, values = ahead(xs, scratch.shape[1]), ahead(xs, 2 * scratch.shape[1])
    for n in range(out.shape[0]):
        view, where, own = (
            ahead(data(views), 4 * n),
            ahead(data(positions), 2 * count * n),
            ahead(data(out), count * n),
        )
        for i in range(count):
            x, y = where[2 * i], where[2 * i + 1]
            xs[i], ys[i] = view[0] * x + view[1] * y, view[2] * x + view[3] * y
        interpolate(ahead(data(table), 4 * n), xs, ys, count, values)
        for i in range(count):
            own[i] = values[i]


@entry_point
def describe(
    table: ndarray, views: ndarray, blocks: ndarray, hog: ndarray, scratch: ndarray, out: ndarray
) -> None:
    """(N, planes, 4) images, (N, B, 3, 2) blocks and a (1,) HOG's record to (N, B, F) features."""
    count, features, found = out.shape[1], out.shape[2], aligned(scratch)
    for n in range(out.shape[0]):
        image, view = ahead(data(table), 4 * table.shape[1] * n), ahead(data(views), 4 * n)
        hog_features(image, view, ahead(data(blocks), 6 * count * n), hog[0], found)
        for block in range(count):
            lane = ahead(found, (block & -LANES) * features + (block & (LANES - 1)))
            own = ahead(data(out), (n * count + block) * features)
            for feature in range(features):
                own[feature] = lane[feature * LANES]
