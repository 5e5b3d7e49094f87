"""The picture of a tracked video."""

import numpy as np
import pytest

from torchaam.viz.style import identity_colour
from torchaam.viz.tracks import Trace, _likelihoods, track_plot


def trace(at, centre=(20, 10), landmarks=2):
    likelihood = np.random.default_rng(0).random((len(at), landmarks))
    return Trace(np.array(at), np.ones(len(at), bool), np.tile(centre, (len(at), 1)), likelihood)


def test_likelihoods_lie_at_their_times_and_none_is_left_out():
    few = trace([0, 2])
    expected = np.insert(few.likelihood, 1, np.nan, 0).repeat([2, 4, 2], 0).T
    np.testing.assert_allclose(_likelihoods(np.array([0.0, 1, 3, 4]), {0: few}, 2, 8), expected)
    many = trace(range(24))
    means = many.likelihood.reshape(8, 6).mean(1)[None]
    np.testing.assert_allclose(_likelihoods(np.arange(25.0), {0: many}, 1, 8), means)


def test_a_path_lies_on_its_place_in_the_frame():
    background = np.zeros((60, 100))
    background[7:14, 67:74] = 1
    plot = np.asarray(track_plot(background, np.arange(3.0), {0: trace([0, 1], (70, 10))}, "ab"))
    rows, columns = np.nonzero((plot == list(bytes.fromhex(identity_colour(0)[1:]))).all(2))
    around = plot[round(rows.mean()) + np.array([-20, 20, -50, 50]), round(columns.mean()), 0]
    assert around[:2].min() > 250 and around[2:].max() < 150


@pytest.mark.parametrize(
    ("shape", "times", "tracks"), [((2, 3000), [0], 1), ((3000, 2), [0, 1, 0, 1], 0), ((9, 9), [0, 0], 900)]
)
def test_odd_videos_are_drawn(shape, times, tracks):
    traces = {track: trace([0]) for track in range(tracks)}
    plot = track_plot(np.zeros(shape), np.array(times, float), traces, ["Schädel", "$\n尾"])
    assert plot.width == 1100 and plot.height < 1500
