"""The fused CPU kernel's entry points: from an image and points to features, and on through the stages.

Tests hold it equal to the tensor ops that define it.
"""

import numpy as np
from numpy import ndarray

from torchaam.backends.cpu.compiling import entry_point
from torchaam.backends.cpu.features import hog_features, lane_of, warp_features
from torchaam.backends.cpu.memory import ahead, aligned, data, floats, smaller
from torchaam.backends.cpu.predictors import add_own_terms, additive_sum, block_products, joint_product
from torchaam.backends.cpu.sampling import interpolate
from torchaam.backends.cpu.simd import LANES
from torchaam.backends.cpu.stages import align, estimate, into_box, move, patch_evidence, place


@entry_point
def run(
    table: ndarray,  # (N, planes, 4)
    views: ndarray,  # (N, 2, 2)
    boxes: ndarray,  # (N, 4) into which the starts are moved first, or (0, 4)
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
    count, room, none = steps.shape[2], scratch.shape[1], np.int64(0)  # a literal would be compiled apart
    features = aligned(scratch)
    blocks, outputs = ahead(features, room), ahead(features, 2 * room)
    evidence, step = ahead(features, 3 * room), ahead(features, 4 * room)
    for n in range(first, last if boxes.shape[0] else 0):
        into_box(ahead(data(steps), 2 * count * n * steps.shape[1]), count, ahead(data(boxes), 4 * n))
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
                pose = align(floats(stage.mean), points, count)
                for probe in range(0, stage.probe_count or 1, stage.together):
                    sets = smaller(stage.together, (stage.probe_count or 1) - probe)
                    for k in range(sets):
                        place(points, pose, stage, probe + k, ahead(blocks, 6 * stage.places * k))
                    if warps is not None and stage.warp.pixels:
                        warp_features(image, view, blocks, stage.places, stage.warp, features)
                    else:
                        hog_features(image, view, blocks, stage.hog, sets, features)
                    if warps is not None and stage.additive.sets:
                        additive_sum(features, stage.predictor, stage.additive, outputs, evidence)
                    elif stage.joint:
                        joint_product(features, stage.hog.blocks, stage.predictor, evidence)
                    else:
                        own = ahead(outputs, 3 * count * probe)
                        block_products(features, count, sets, stage.predictor, own)
                if not stage.joint:
                    patch_evidence(points, pose, stage, outputs, evidence)
                if stage.low_rank.own:
                    joint_product(evidence, none, stage.low_rank.U, features)
                    joint_product(features, none, stage.update, step)
                    add_own_terms(evidence, count, stage.low_rank, step)
                else:
                    joint_product(evidence, none, stage.update, step)
                if not stage.iterations:
                    errors, deviations = ahead(data(landmarks), n * count), ahead(evidence, 2 * count)
                    likelihoods = ahead(errors, steps.shape[0] * count)
                    data(logits)[n] = estimate(
                        image, view, points, pose, stage, outputs, deviations, step, errors, likelihoods
                    )
                elif move(points, pose, stage, step):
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
        hog_features(image, view, ahead(data(blocks), 6 * count * n), hog[0], np.int64(1), found)
        for block in range(count):
            lane = lane_of(found, block, features)
            own = ahead(data(out), (n * count + block) * features)
            for feature in range(features):
                own[feature] = lane[feature * LANES]
