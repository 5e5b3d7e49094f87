from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import torchaam
from torchaam import Dataset, InputError
from torchaam.model.predictors import AdditivePredictor, LinearPredictor
from torchaam.training.samples import crops

QUICK = {"perturbations": 10}
PREDICTORS = ["lin_jac", "lin_pcr", "lin_ridge", "lin_cca", "boost_lin", "boost_nonlin", "boost_pwlin"]


def step_errors(aam, data):
    steps = aam.fit(data.images, boxes=data.boxes).steps.cpu()
    return (steps - data.points[:, None]).norm(dim=-1).mean((0, 2))


def some_landmarks(data, kept):
    return replace(data, points=data.points[:, kept], names=[data.names[index] for index in kept])


@pytest.mark.parametrize("name", PREDICTORS)
def test_every_predictor_serves_every_kind_of_stage(faces, test_faces, device, name):
    kept = [0, 8, 16, 30, 36, 45, 48, 54]
    predictor = {"name": name} | ({"rounds": 6, "pool": 8} if "boost" in name else {})
    stages = [
        {"pixels": 300, "margin": 0.1, "modes": 0, "input": "residual", "predictor": predictor},
        {"sampler": "landmarks", "size": 0.4, "cells": 2, "modes": 3, "predictor": predictor},
        {"sampler": "patches", "predictor": predictor},
    ]
    aam = torchaam.train(
        some_landmarks(faces, kept),
        stages,
        device=device,
        parts=2,
        rotation=10,
        shift=0.05,
        scale=0.07,
        **QUICK,
    )
    errors = step_errors(aam, some_landmarks(test_faces, kept))
    assert (errors.diff() < 0).all() and errors[-1] < errors[0] / 2
    kind = AdditivePredictor if name in PREDICTORS[-2:] else LinearPredictor
    assert all(type(stage.predictor) is kind for stage in aam.cascade.stages)
    projects = [stage.extractor.texture is not None for stage in aam.cascade.stages]
    assert projects == [kind is AdditivePredictor, False, False]  # a linear stage has the projection in R


def test_each_stage_of_the_hybrid_gains(hybrid, test_faces):
    errors = step_errors(hybrid, test_faces)
    assert (errors.diff() < 0).all() and errors[-1] < errors[0] / 2.5


def test_iterating_until_convergence_beats_one_step(faces, test_faces, device):
    def error(iterations):
        stage = {"sampler": "tiles", "cells": 2, "iterations": iterations}
        return step_errors(torchaam.train(faces, [stage], device=device, **QUICK), test_faces)[-1]

    assert error("converge") < 0.95 * error(1)


def test_one_seed_gives_one_file_and_leaves_the_global_generator_alone(faces, tmp_path):
    stages = [{"pixels": 200, "predictor": {"name": "boost_nonlin", "rounds": 2}}, {"sampler": "patches"}]
    state = torch.get_rng_state()
    for name, seed in (("a", 1), ("b", np.int64(1)), ("c", 2)):
        torchaam.train(faces.subset(range(20)), stages, seed=seed, device="cpu", **QUICK).save(
            tmp_path / name
        )
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert not torchaam.AAM.load(tmp_path / "a").detector.weights.equal(
        torchaam.AAM.load(tmp_path / "c").detector.weights
    )
    assert torch.get_rng_state().equal(state)


def test_mirror_pairs_are_found_on_faces(aam):
    assert [aam.names[index] for index in aam.mirror] == [
        name.replace("left", "#").replace("right", "left").replace("#", "right") for name in aam.names
    ]


def test_mirroring_needs_a_symmetric_shape_and_symmetric_looks(faces, device):
    def mirror(data, **settings):
        return torchaam.train(
            data, [{"sampler": "tiles", "cells": 2}], device=device, perturbations=2, **settings
        ).mirror

    eyes_and_chin = some_landmarks(faces, [36, 45, 8])
    ramp = np.arange(192, dtype=np.float32) * 20
    assert mirror(eyes_and_chin) == [1, 0, 2]
    assert mirror(replace(eyes_and_chin, pixels=[image + ramp for image in faces.images])) is None
    assert mirror(some_landmarks(faces, [0, 2, 8, 30, 45])) is None
    assert mirror(eyes_and_chin, mirror=False) is None
    assert mirror(eyes_and_chin, mirror=[eyes_and_chin.names[:2]]) == [1, 0, 2]
    with pytest.raises(InputError, match="mirror must be"):
        mirror(eyes_and_chin, mirror=[[0, 1], [1, 2]])


def test_an_object_that_lies_on_its_side_is_mirrored_about_its_own_axis(faces, test_faces, device):
    def on_side(data):
        return replace(
            data,
            pixels=[image.T for image in data.images],
            points=data.points.flip(2),
            boxes=data.boxes[:, [1, 0, 3, 2]],
        )

    aam = torchaam.train(on_side(faces), "fast", device=device, **QUICK)
    assert aam.mirror is not None and step_errors(aam, on_side(test_faces))[-1] < 1.3


def test_a_fifth_of_the_labels_may_be_missing(aam, faces, test_faces, device):
    gaps = torch.rand(80, 68, 1, generator=torch.Generator().manual_seed(0)) < 0.2
    gapped = torchaam.train(replace(faces, points=faces.points.masked_fill(gaps, torch.nan)), device=device)
    assert step_errors(gapped, test_faces)[-1] < 1.1 * step_errors(aam, test_faces)[-1]


def test_a_detectors_habits_are_learnt(faces, test_faces, device):
    def loose(data):
        sides = (data.boxes[:, 2:] - data.boxes[:, :2]).repeat(1, 2)
        return replace(data, boxes=data.boxes + sides * torch.tensor([-0.2, -1.0, 1.0, 0.2]))

    errors = step_errors(torchaam.train(loose(faces), "fast", device=device, **QUICK), loose(test_faces))
    assert errors[0] < 16 and errors[-1] < 1.5


def test_a_full_turn(faces, test_faces, device):
    aam = torchaam.train(faces, "fast", device=device, rotation=180, **QUICK)
    images = [np.rot90(image, 2) for image in test_faces.images]
    for fit in aam.fit(images, boxes=191 - test_faces.boxes[:, [2, 3, 0, 1]]), aam.fit(images[:6]):
        assert (fit.points.cpu() - (191 - test_faces.points[: len(fit)])).norm(dim=-1).mean() < 1.5


@pytest.mark.parametrize(
    ("count", "kept", "side"), [(10, range(68), 60), (10, [36, 39, 45], 192), (2, [8, 36, 45], 192)]
)
def test_few_images_few_landmarks_in_a_line_and_tiny_objects(faces, test_faces, device, count, kept, side):
    def resized(data):
        images = [np.array(Image.fromarray(image).resize((side, side))) for image in data.images]
        points = ((data.points + 0.5) * side / 192 - 0.5)[:, list(kept)]
        return Dataset.from_arrays(
            images, points, boxes=torch.cat([points.amin(1) - 1, points.amax(1) + 1], 1)
        )

    errors = step_errors(
        torchaam.train(resized(faces.subset(range(count))), device=device, perturbations=60),
        resized(test_faces),
    )
    assert errors.isfinite().all() and (count == 2 or errors[-1] < 0.75 * errors[0])


def test_images_are_kept_smaller_when_they_would_not_fit_in_memory(faces, test_faces, device, monkeypatch):
    monkeypatch.setattr(crops, "_BUDGET", 1e6)
    aam = torchaam.train(faces, "fast", device=device, **QUICK)
    assert aam.cascade.resolution < 60 and step_errors(aam, test_faces)[-1] < 2


def test_every_unreadable_image_is_named_at_once(faces, tmp_path):
    pixels = [tmp_path / "a.png", *faces.images[1:-1], tmp_path / "b.png"]
    with pytest.raises(InputError, match=r"(?s)a\.png.*b\.png"):
        torchaam.train(replace(faces, pixels=pixels))


def test_a_landmark_that_is_never_labelled_is_named(faces):
    with pytest.raises(InputError, match="landmark chin"):
        torchaam.train(replace(faces, points=faces.points.index_fill(1, torch.tensor([8]), torch.nan)))


def test_cross_validation_keeps_groups_together_and_rows_in_order(faces, device):
    data = replace(faces, groups=[f"person {row % 7}" for row in range(80)])
    result = torchaam.cross_validate(data, "fast", folds=2, device=device, **QUICK)
    assert result.fold.equal(result.fold[torch.arange(80) % 7]) and result.fold.unique().tolist() == [0, 1]
    assert result.score().mean_error.mean() < 1.5
    with pytest.raises(InputError, match="number of groups, 7"):
        torchaam.cross_validate(data, folds=8)
