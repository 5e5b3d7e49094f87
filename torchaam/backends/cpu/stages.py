"""The kernel's steps around the features: the pose, the blocks' places, the votes and the confidence.

They stand in for the tensor ops of `Stage` and `ConfidenceEstimator`.
"""

import math

from torchaam.backends.cpu.compiling import exact, inner
from torchaam.backends.cpu.memory import (
    Floats,
    Integers,
    ahead,
    f32,
    floats,
    integers,
    larger,
    smaller,
    within,
)
from torchaam.backends.cpu.records import Record
from torchaam.model.confidence import DOUBTFUL_ERROR, ERROR_PER_ODDS, OUT_OF_VIEW, STILL_LIKELY, WORST_ERROR
from torchaam.model.stage import SHARPNESS

Pose = tuple[f32, f32, f32, f32]  # scale × cos, scale × sin, x and y


@exact
def into_box(points: Floats, count: int, box: Floats) -> None:
    """Move (P, 2) points from the box of size 1 at the origin into `box`, as `cascade.place` does."""
    width, height = box[2] - box[0], box[3] - box[1]
    size = math.sqrt((width * width + height * height) * f32(0.5))
    for i in range(2 * count):
        points[i] = (box[i & 1] + box[2 + (i & 1)]) * f32(0.5) + size * points[i]


@inner
def align(mean: Floats, points: Floats, count: int) -> Pose:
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
def place(points: Floats, pose: Pose, stage: Record, probe: int, blocks: Floats) -> None:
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
def patch_evidence(points: Floats, pose: Pose, stage: Record, outputs: Floats, out: Floats) -> None:
    """Fill `out` with what `stage.update` takes, from the patches' (probes, P, O) `outputs`.

    That is (P, 2) votes, or an estimator's (P,) matches, and from index 2P the (P, 2) deviations.
    """
    count, size = stage.count, stage.predictor.outputs
    if stage.probes:
        _best_match(outputs, stage, out)
    for p in range(0 if stage.probes else count):
        if stage.iterations:
            gate = smaller(f32(1), larger(f32(0), outputs[3 * p + 2])) if size == 3 else f32(1)
            out[2 * p], out[2 * p + 1] = gate * outputs[size * p], gate * outputs[size * p + 1]
        else:
            out[p] = outputs[3 * p + 2]
    cos, sin, x, y = pose
    shrink, mean, deviation = f32(1) / (cos * cos + sin * sin), floats(stage.mean), ahead(out, 2 * count)
    for i in range(0, 2 * count, 2):
        dx, dy = (points[i] - x) * shrink, (points[i + 1] - y) * shrink
        deviation[i], deviation[i + 1] = cos * dx + sin * dy - mean[i], cos * dy - sin * dx - mean[i + 1]


@inner
def move(points: Floats, pose: Pose, stage: Record, step: Floats) -> bool:
    """Take the (P, 2) `step`, and say whether it was within the tolerance."""
    cos, sin, moved = pose[0], pose[1], f32(0)
    for i in range(0, 2 * stage.count, 2):
        dx, dy = step[i], step[i + 1]
        points[i] += cos * dx - sin * dy
        points[i + 1] += sin * dx + cos * dy
        moved += dx * dx + dy * dy
    return moved < stage.tolerance * stage.tolerance * f32(stage.count)


@inner
def estimate(
    image: Integers,
    view: Floats,
    points: Floats,
    pose: Pose,
    stage: Record,
    outputs: Floats,  # (P, 3)
    deviations: Floats,  # (P, 2)
    linked: Floats,  # (P,)
    errors: Floats,
    likelihoods: Floats,
) -> float:
    """Fill the (P,) `errors` and `likelihoods`, and give the log odds."""
    count, match, step, deviation = stage.count, f32(0), f32(0), f32(0)
    size = math.sqrt(pose[0] * pose[0] + pose[1] * pose[1])
    for p in range(count):
        x, y, dx, dy = outputs[3 * p], outputs[3 * p + 1], deviations[2 * p], deviations[2 * p + 1]
        outputs[3 * p] = math.sqrt(x * x + y * y)
        match, step = match + outputs[3 * p + 2], step + outputs[3 * p]
        deviation += math.sqrt(dx * dx + dy * dy)
    match, step, deviation = match / f32(count), step / f32(count), deviation / f32(count)
    weights = stage.estimator
    w, e, v = floats(weights.logit_weights), floats(weights.error_weights), floats(weights.likelihood_weights)
    logit = w[0] * match + w[1] * step + w[2] * deviation + w[3]
    least = f32(smaller(DOUBTFUL_ERROR - ERROR_PER_ODDS * logit, WORST_ERROR) if logit < 0 else 0.0)
    for p in range(count):
        own_match, own_step = outputs[3 * p + 2], outputs[3 * p]
        log_error = e[0] * own_match + e[1] * own_step + (e[2] * match + e[3] * step + e[4] * deviation)
        odds = v[0] * own_match + v[1] * own_step + (v[2] * match + v[3] * step + v[4] * deviation)
        x = view[0] * points[2 * p] + view[1] * points[2 * p + 1]
        y = view[2] * points[2 * p] + view[3] * points[2 * p + 1]
        inset = smaller(smaller(x, y), smaller(f32(image[2] - 1) - x, f32(image[1] - 1) - y))
        in_view = smaller(f32(1), larger(f32(0), f32(1) + inset / (f32(OUT_OF_VIEW) * size)))
        errors[p] = size * larger(least, math.exp(smaller(f32(0), log_error + floats(weights.error_bias)[p])))
        likelihoods[p] = in_view / (f32(1) + math.exp(-smaller(logit + f32(STILL_LIKELY), odds + linked[p])))
    return logit
