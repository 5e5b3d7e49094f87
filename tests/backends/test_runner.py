"""A model behaves as a torch module, whichever back end runs it."""

import copy
import pickle

import pytest
import torch
from torch.testing import assert_close

import torchaam
from torchaam import InputError, backends
from torchaam.backends.base import Backend, Trace
from torchaam.model.predictors import LinearPredictor
from torchaam.model.stage import Stage


@pytest.fixture
def model(aam, test_faces):
    """A copy that has fitted before, and so has whatever a back end keeps."""
    model = copy.deepcopy(aam)
    steps_of(model, test_faces)
    return model


def steps_of(aam, faces):
    return aam.fit(faces.images[:3], boxes=faces.boxes[:3]).steps


class Still(LinearPredictor):
    def forward(self, features):
        return 0 * super().forward(features)


def swap_data(stage):
    stage.predictor.R.data, stage.predictor.bias.data = 0 * stage.predictor.R, 0 * stage.predictor.bias


def assign(stage, kind=lambda tensor: tensor):
    stage.predictor.R, stage.predictor.bias = kind(0 * stage.predictor.R), kind(0 * stage.predictor.bias)


STILL = {
    "in place": lambda stage: (stage.predictor.R.zero_(), stage.predictor.bias.zero_()),
    "through data": lambda stage: (stage.predictor.R.data.zero_(), stage.predictor.bias.data.zero_()),
    "new data": swap_data,
    "assigned": assign,
    "parameters": lambda stage: assign(stage, torch.nn.Parameter),
    "registered": lambda stage: [
        stage.predictor.register_buffer(name, 0 * getattr(stage.predictor, name)) for name in ("R", "bias")
    ],
    "converted": lambda stage: [each.zero_() for each in stage.predictor.half().float().buffers()],
    "subclass": lambda stage: setattr(stage, "predictor", Still(stage.predictor.R, stage.predictor.bias)),
    "hook": lambda stage: stage.predictor.register_forward_hook(lambda module, inputs, output: 0 * output),
    "no iterations": lambda stage: setattr(stage, "iterations", 0),
}


@pytest.mark.parametrize("edit", STILL)
def test_an_edit_to_a_stage_takes_effect(model, test_faces, edit):
    before = steps_of(model, test_faces)
    STILL[edit](model.cascade.stages[1])
    after = steps_of(model, test_faces)
    assert after[:, :2].equal(before[:, :2]) and not before[:, 2].equal(before[:, 1])
    assert after[:, 2].equal(after[:, 1]) and not after.requires_grad


def test_a_hook_can_be_removed(model, test_faces):
    before, handle = steps_of(model, test_faces), STILL["hook"](model.cascade.stages[1])
    assert not steps_of(model, test_faces).equal(before)
    handle.remove()
    assert steps_of(model, test_faces).equal(before)


def test_a_stage_can_be_taken_out(model, test_faces):
    before = steps_of(model, test_faces)
    del model.cascade.stages[-1]
    assert steps_of(model, test_faces).equal(before[:, :-1])


@pytest.mark.parametrize("assign", [False, True])
def test_another_models_state_is_used_once_loaded(faces, test_faces, device, assign):
    first, second = (
        torchaam.train(faces.subset(range(20)), "fast", seed=seed, device=device, perturbations=5)
        for seed in (0, 1)
    )
    assert not first.fit(test_faces.images[:2]).points.equal(second.fit(test_faces.images[:2]).points)
    for part in "cascade", "detector":  # the texture models may differ in their number of modes
        getattr(first, part).load_state_dict(getattr(second, part).state_dict(), assign=assign)
    assert steps_of(first, test_faces).equal(steps_of(second, test_faces))
    assert first.fit(test_faces.images[:2]).points.equal(second.fit(test_faces.images[:2]).points)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda aam: pickle.loads(pickle.dumps(aam))])
def test_a_copy_has_weights_of_its_own(model, test_faces, duplicate):
    before, other = steps_of(model, test_faces), duplicate(model)
    model.cascade.stages[0].predictor.R.zero_()
    assert steps_of(other, test_faces).equal(before)


def test_a_model_loaded_in_inference_mode_fits(aam, test_faces, tmp_path, device):
    aam.save(tmp_path / "model.safetensors")
    with torch.inference_mode():
        found = steps_of(torchaam.AAM.load(tmp_path / "model.safetensors", device), test_faces)
    assert found.equal(steps_of(aam, test_faces))


def test_a_wrong_shape_is_an_error_and_not_a_stray_read(model, test_faces):
    model.cascade.stages[0].predictor.R = model.cascade.stages[0].predictor.R[:, :5]
    with pytest.raises(RuntimeError):
        steps_of(model, test_faces)


def test_a_subclass_is_not_saved_as_its_base(model, tmp_path):
    STILL["subclass"](model.cascade.stages[1])
    with pytest.raises(InputError, match=r"stages\.1\.predictor is a Still"):
        model.save(tmp_path / "model.safetensors")
    assert not list(tmp_path.iterdir())


def test_a_new_back_end_runs_the_stages_that_it_takes(model, test_faces, monkeypatch):
    calls = []

    class JointOnly(Backend):
        def prepare(self, part):
            return part if isinstance(part, Stage) and part.joint else None

        def run(self, prepared, images, points):
            calls.append(len(prepared))
            steps = [points]
            for stage in prepared:
                steps.append(stage(images, steps[-1]))
            return Trace(torch.stack(steps, 1), None)

    expected = steps_of(model, test_faces)
    monkeypatch.setattr(backends, "BACKENDS", [JointOnly()])
    assert_close(steps_of(model, test_faces), expected, atol=0.05, rtol=0)
    assert calls == [4]
