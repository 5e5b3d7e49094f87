import copy
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.exporting import assert_agrees, session_of
from torchaam.errors import InputError
from torchaam.model.export import export_onnx
from torchaam.model.predictors import LowRankPredictor
from torchaam.ops import haar
from torchaam.training.samples.initialiser import jitters

pytest.importorskip("onnxruntime")


def enlarged(faces, count, factor):
    images = torch.from_numpy(np.stack(faces.pixels[:count]))[:, None].float()
    return F.interpolate(images, scale_factor=factor, mode="bilinear")[:, 0, :-3], faces.boxes[
        :count
    ] * factor


@pytest.fixture(scope="module")
def several_starts(aam, tmp_path_factory):
    """One stage of each kind from the default model, since the time to export grows with the stages."""
    aam = copy.deepcopy(aam)
    aam.cascade.stages = [aam.cascade.stages[index] for index in (0, 2, -2)]
    dense, eye = aam.cascade.stages[-1].update, torch.eye(136, device=aam.device)
    own = torch.tensor([[0.1, 0.05], [-0.02, 0.1]], device=aam.device).repeat(2, 68, 1, 1)
    aam.cascade.stages[-1].update = LowRankPredictor(
        dense.R[0], eye, own, dense.bias
    )  # as many landmarks have
    aam.cascade.jitters = jitters(3).to(aam.device)
    return aam, session_of(aam, tmp_path_factory.mktemp("export"), likelihood=True)


@pytest.mark.parametrize(("count", "factor"), [(24, 1), (1, 1), (3, 9)])
def test_any_batch_and_image_size(several_starts, test_faces, count, factor):
    aam, session = several_starts
    images, boxes = enlarged(test_faces, count, factor)
    assert_agrees(session, aam, images.byte(), boxes)


def test_file_names_its_landmarks_and_outputs(several_starts):
    aam, session = several_starts
    assert json.loads(session.get_modelmeta().custom_metadata_map["landmarks"]) == aam.names
    outputs = [each.name for each in session.get_outputs()]
    assert outputs == ["points", "confidence", "expected_error", "likelihood"]


def clear_of_bin_edges(aam, images, boxes):
    """Which objects have no response so near a step of the first stage that rounding could cross it."""
    predictor, seen = aam.cascade.stages[0].predictor, []
    with predictor.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        aam.fit(list(images), boxes)
    canvases = haar.to_canvas(torch.cat(seen), predictor.canvas).flatten(1, 2)
    responses = haar.responses(canvases, predictor.corners, predictor.weights)
    return (responses[..., None] - predictor.edges.flatten(0, 2)).abs().flatten(1).amin(1).cpu() > 1e-3


def test_hybrid_on_float_images(hybrid, test_faces, tmp_path):
    # Of a thousand learners, one always responds within rounding of a step, so only a few are kept.
    hybrid, old = copy.deepcopy(hybrid), hybrid.cascade.stages[0].predictor
    few = {name: getattr(old, name)[:, :, :5] for name in ("features", "edges", "tables")}
    hybrid.cascade.stages[0].predictor = replace(old, **few)
    del hybrid.cascade.stages[2:]
    session = session_of(hybrid, tmp_path, dtype=torch.float32)
    assert len(session.get_outputs()) == 3
    for factor in 1, 3:
        images, boxes = enlarged(test_faces, 24, factor)
        clear = clear_of_bin_edges(hybrid, images / 255, boxes)
        assert clear.sum() >= 12
        assert_agrees(session, hybrid, images[clear] / 255, boxes[clear])


def test_mistakes_are_named(aam, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="uint8"):
        export_onnx(aam, tmp_path / "model.onnx", torch.float16)
    monkeypatch.setattr("torchaam.model.export.find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"torchaam\[onnx\]"):
        export_onnx(aam, tmp_path / "model.onnx")
