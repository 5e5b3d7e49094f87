"""Which images to label next."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

import torchaam
from torchaam import InputError
from torchaam.data.video import video_encoder
from torchaam.inference import ranking
from torchaam.inference.ranking import LOOK_SIZE, rank_looks


def scenes(*counts):
    """For each count, so many noisy pictures of a scene of its own; and each picture's scene."""
    random = np.random.default_rng(0)
    kinds = np.repeat(np.arange(len(counts)), counts)
    bases = random.uniform(30, 220, (len(counts), 6, 8)).repeat(8, 1).repeat(8, 2)
    return list((bases[kinds] + random.normal(0, 5, (len(kinds), 48, 64))).astype(np.uint8)), kinds


def random_looks(count):
    return F.normalize(torch.randn(count, LOOK_SIZE, generator=torch.Generator().manual_seed(0)), dim=1)


def test_each_new_scene_comes_once_before_any_comes_again_the_commonest_first():
    images, kinds = scenes(10, 1, 6, 3)
    assert kinds[torchaam.rank(images)[:4]].tolist() == [0, 2, 3, 1]
    order = torchaam.rank(images, labelled=[4])
    assert kinds[order[:3]].tolist() == [2, 3, 1] and sorted(order) == [*range(4), *range(5, 20)]


def test_each_choice_lowers_the_sum_of_the_gaps_most():
    looks, done = random_looks(30), [3, 7]

    def total_gap(rows):
        return sum(min(float((look - looks[row]).norm()) for row in rows) for look in looks)

    for row in rank_looks(looks, done)[:4]:
        assert total_gap([*done, row]) == pytest.approx(min(total_gap([*done, new]) for new in range(30)))
        done.append(row)


def test_a_copy_of_a_labelled_image_comes_late_and_an_unreadable_one_last():
    images, _ = scenes(1, 1, 1, 1)
    assert torchaam.rank(["missing.png", images[0] // 2, *images], labelled=[2])[-2:] == [1, 0]


def test_of_two_images_that_look_alike_the_doubtful_one_comes_first(aam, test_faces):
    sharp = test_faces.images[1]
    blurred = np.asarray(
        Image.fromarray(sharp).resize((16, 16), Image.Resampling.BOX).resize(sharp.shape[::-1])
    )
    others = [*test_faces.images[2:5]]
    for pair, doubtful in (([sharp, blurred], 1), ([blurred, sharp], 0)):
        order = torchaam.rank(pair + others, aam)
        assert order.index(doubtful) < order.index(1 - doubtful)


def test_a_rare_scene_is_found_among_more_images_than_are_compared():
    looks = F.normalize(random_looks(1)[0] + 1e-4 * random_looks(5000), dim=1)
    looks[1234] = -looks[0]
    order = rank_looks(looks, [0])
    assert 1234 in order[:2] and sorted(order) == list(range(1, 5000))


def test_of_many_images_only_a_sample_is_fitted(aam, test_faces, monkeypatch):
    fitted, doubts = [], ranking.doubts
    monkeypatch.setattr(ranking, "_SAMPLED", 4)
    monkeypatch.setattr(ranking, "_AT_ONCE", 5)
    monkeypatch.setattr(ranking, "doubts", lambda fit: fitted.extend(map(id, fit.images)) or doubts(fit))
    assert sorted(torchaam.rank(test_faces.images, aam)) == list(range(24))
    assert fitted == [id(image) for image in test_faces.images[::6]]


def test_the_frames_of_a_video_and_the_files_of_a_folder(tmp_path):
    pytest.importorskip("av")
    images, kinds = scenes(20, 15, 5)
    (tmp_path / "frames").mkdir()
    with video_encoder(tmp_path / "clip.mp4", 25) as write:
        for number, image in enumerate(images):
            write(np.dstack([image] * 3))
            Image.fromarray(image).save(tmp_path / "frames" / f"{number}.png")
    for source in ("clip.mp4", "frames"):
        order = torchaam.rank(tmp_path / source, labelled=[0])
        assert kinds[order[:2]].tolist() == [1, 2] and sorted(order) == list(range(1, 40))


def test_nothing_left_to_rank():
    assert torchaam.rank([]) == [] == torchaam.rank(scenes(2)[0], labelled=np.arange(2))


@pytest.mark.parametrize("labelled", [[2], [-1], [0.5], ["a.png"], [True, False]])
def test_wrong_indices_are_refused(labelled):
    with pytest.raises(InputError, match="indices of the 2 images"):
        torchaam.rank(scenes(2)[0], labelled=labelled)
