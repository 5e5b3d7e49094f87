import numpy as np
import pytest
from PIL import Image

from torchaam import load_dataset
from torchaam.annotate.model import Model
from torchaam.annotate.project.curves import evened
from torchaam.annotate.project.scheme import Scheme
from torchaam.annotate.project.shape import MARK, SUGGESTED, XY, Shape
from torchaam.annotate.results.files import write_results
from torchaam.annotate.results.order import Item, Order
from torchaam.data.spacing import spaced
from torchaam.errors import InputError


def on_circle(angles):
    return 100 * np.stack([np.cos(angles), np.sin(angles)], 1)


@pytest.mark.parametrize("seed", range(5))
def test_uneven_clicks_on_an_arc_give_equal_angles(seed):
    angles = np.r_[0, np.random.default_rng(seed).uniform(0.15, 0.4, 9).cumsum()]
    clicks = on_circle(angles)[[0, 0, *range(1, 10)]]  # with a double click
    np.testing.assert_allclose(spaced(clicks, 15), on_circle(np.linspace(0, angles[-1], 15)), atol=1)


def test_two_clicks_give_a_line_and_one_place_is_refused():
    np.testing.assert_allclose(
        spaced(np.array([[0, 0], [9, 3.0]]), 4), [[0, 0], [3, 1], [6, 2], [9, 3]], atol=1e-9
    )
    with pytest.raises(InputError, match="two points"):
        spaced(np.ones((3, 2)), 4)


def test_a_persons_points_slide_only_when_the_person_moves_that_curve():
    scheme = Scheme().with_landmarks("abcde", curves=[("edge", range(4))])
    shape = Shape.of_labels(scheme.ids, [[0, 0], [10, 0], [20, 0], [90, 0], [5, 50]])
    assert evened(shape, scheme) is shape and evened(shape, scheme, moved=4) is shape
    even = evened(shape, scheme, moved=1)
    np.testing.assert_allclose(
        even.rows(scheme.ids)[:, XY], [[0, 0], [30, 0], [60, 0], [90, 0], [5, 50]], atol=1e-6
    )
    assert evened(even, scheme, moved=1) is even
    shape.table[1:3, MARK] = SUGGESTED
    assert evened(shape, scheme).rows((1,))[0, 0] == pytest.approx(30)


def test_an_export_has_the_curves_and_their_sliders(aam, tmp_path):
    scheme = Scheme().with_landmarks(aam.names, curves=[("jaw", range(3)), ("lips", [60, 65, 66, 67, 64])])
    Image.new("L", (200, 200)).save(tmp_path / "a.png")
    labels = Shape.of_labels(scheme.ids, 100 + 50 * aam.shape.mean.cpu().numpy())
    order = Order(
        tmp_path, ["tps"], False, scheme, [Item(str(tmp_path / "a.png"), 0, None, [labels], [], ())]
    )
    assert "annotations.sliders.csv" in write_results(order, Model(aam, scheme.ids), lambda *_: None)["files"]
    text = (tmp_path / "annotations.tps").read_text()
    assert text.startswith("LM=65\n") and "CURVES=1\nPOINTS=3\n" in text
    assert load_dataset(tmp_path / "annotations.tps", curves=True).curves == [[0, 1, 2], [60, 65, 66, 67, 64]]
