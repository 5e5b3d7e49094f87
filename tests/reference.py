"""Slow, obvious NumPy versions of what the library computes quickly."""

import itertools

import numpy as np


def bilinear(image, x, y):
    height, width = image.shape
    x, y = min(max(x, 0), width - 1), min(max(y, 0), height - 1)
    rows, columns = (
        np.maximum(0, 1 - abs(np.arange(height) - y)),
        np.maximum(0, 1 - abs(np.arange(width) - x)),
    )
    return rows @ image.astype(float) @ columns


def warp(image, pixels, source, target, triangles):
    """The image at `pixels` of the `source` mesh, carried to the `target` mesh triangle by triangle."""
    values = []
    for pixel in pixels:
        for triangle in triangles:
            weights = np.linalg.solve(np.vstack([source[triangle].T, np.ones(3)]), [*pixel, 1])
            if (weights > -1e-6).all():
                values.append(bilinear(image, *(weights @ target[triangle])))
                break
    return np.array(values)


def block_features(image, blocks, samples, cells, floor):
    compass = [np.array([np.cos(angle), np.sin(angle)]) for angle in np.arange(9) * np.pi / 4]
    pooled = np.zeros((len(blocks), cells, cells, 8))
    steps = np.linspace(-0.5, 0.5, samples)
    for sums, (centre, across, down) in zip(pooled, blocks):
        grey = np.array([[bilinear(image, *(centre + a * across + b * down)) for a in steps] for b in steps])
        for row, column in itertools.product(range(samples - 1), repeat=2):
            gradient = (
                grey[row + 1, column + 1] - grey[row, column],
                grey[row, column + 1] - grey[row + 1, column],
            )
            first = int(np.arctan2(gradient[1], gradient[0]) // (np.pi / 4)) % 8
            shares = np.linalg.solve(np.transpose(compass[first : first + 2]), gradient)
            place = (np.array([row, column]) + 0.5) / (samples - 1) * cells - 0.5
            tent = np.outer(*np.maximum(0, 1 - abs(place[:, None] - np.arange(cells))))
            sums[..., [first, (first + 1) % 8]] += tent[..., None] * np.maximum(shares, 0)
    pooled = pooled.reshape(len(blocks), -1)
    energy = pooled.sum(1, keepdims=True)
    return np.sqrt(pooled * pooled.shape[1] / (energy + floor * energy.mean()))


def haar_kernel(feature, shape):
    """The (C, H, W) weights of a feature, rectangle by rectangle."""
    channel, row_kind, top, height, column_kind, left, width = feature
    lobes = [[1], [1, -1], [1, -2, 1]]
    kernel = np.zeros(shape)
    for (i, a), (j, b) in itertools.product(enumerate(lobes[row_kind]), enumerate(lobes[column_kind])):
        rows, columns = top + i * height, left + j * width
        kernel[channel, rows : rows + height, columns : columns + width] = a * b
    return kernel


def linear_learner(response, residuals):
    centred = response - response.mean()
    return np.outer(centred, centred @ residuals / (centred @ centred))


def piecewise_learner(response, residuals, bins, prior, linear):
    fitted = np.zeros_like(residuals)
    for number in np.unique(bins):
        inside = bins == number
        fitted[inside] = residuals[inside].sum(0) / (inside.sum() + prior)
        if linear and inside.sum() > 1:
            fitted[inside] += linear_learner(response[inside], residuals[inside]) / (1 + prior / inside.sum())
    return fitted


def boost(learners, targets, rounds, pool, shrinkage, shared):
    """The paper's Algorithm 1 with pooling. Each learner maps residuals to its fit of them."""
    if not shared:
        columns = [boost(learners, column[:, None], rounds, pool, shrinkage, True) for column in targets.T]
        return np.hstack(columns)
    residuals = targets - targets.mean(0)
    for _ in range(rounds):
        fits = [learner(residuals) for learner in learners]
        gains = [(fit * residuals).sum() for fit in fits]  # the fall in squared error, with any penalty
        residuals = residuals - shrinkage / pool * sum(fits[best] for best in np.argsort(gains)[-pool:])
    return targets - residuals
