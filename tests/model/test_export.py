import contextlib
import copy
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from tests.exporting import assert_agrees, opened, quickly, session_of
from tests.test_docs import ROOT, examples
from torchaam.cli.main import main
from torchaam.errors import InputError
from torchaam.inference import search
from torchaam.model.export import export_onnx
from torchaam.ops import haar
from torchaam.training.samples.initialiser import jitters

pytest.importorskip("onnxruntime")
MANUAL = ROOT / "docs/deployment.md"


def enlarged(faces, count, factor):
    images = torch.from_numpy(np.stack(faces.pixels[:count]))[:, None].float()
    return F.interpolate(images, scale_factor=factor, mode="bilinear")[:, 0, :-3], faces.boxes[
        :count
    ] * factor


@pytest.fixture(scope="module")
def model(aam):
    aam = copy.deepcopy(aam)
    aam.cascade.jitters, aam.lines = jitters(3).to(aam.device), [[0, 1]]
    return aam


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    """With the files that the manual's commands export."""
    folder = tmp_path_factory.mktemp("export")
    model.save(folder / "faces.safetensors")
    lines = [line for language, code in examples(MANUAL) if language == "sh" for line in code.splitlines()]
    with contextlib.chdir(folder), quickly():
        assert [main(line.split()[1:]) for line in lines if line.startswith("torchaam ")] == [0, 0]
    return folder


@pytest.fixture(scope="module")
def from_boxes(folder):
    return opened(folder / "faces.onnx")


@pytest.fixture(scope="module")
def finder(folder):
    return opened(folder / "finder.onnx")


def photograph(face, scale=1.0, side=None, corner=(0, 0)):
    """A tinted face, enlarged and put on a wider background."""
    image = Image.fromarray(face).resize([round(scale * each) for each in face.shape[::-1]], 2)
    canvas = Image.new("L", side or image.size, 120)
    canvas.paste(image, corner)
    return (np.asarray(canvas)[..., None] * np.float32([1, 0.9, 0.7])).astype(np.uint8)


@pytest.mark.parametrize(("count", "factor"), [(24, 1), (1, 1), (3, 9)])
def test_any_batch_and_image_size(model, from_boxes, test_faces, count, factor):
    images, boxes = enlarged(test_faces, count, factor)
    assert_agrees(from_boxes, model, images.byte(), boxes)


def test_a_blank_image_gives_numbers(model, from_boxes):
    assert_agrees(from_boxes, model, torch.zeros(1, 99, 99).byte(), torch.tensor([[10.0, 10, 80, 80]]))


def test_files_name_their_landmarks_and_outputs(model, from_boxes, finder):
    for session, count in (from_boxes, 3), (finder, 4):
        metadata = session.get_modelmeta().custom_metadata_map
        assert (json.loads(metadata["landmarks"]), json.loads(metadata["lines"])) == (model.names, [[0, 1]])
        outputs = [each.name for each in session.get_outputs()]
        assert outputs == ["points", "confidence", "expected_error", "likelihood"][:count]


def test_the_search_finds_what_fit_does_whichever_round_ends_it(model, finder, test_faces, monkeypatch):
    scans, best_windows, rounds = [], search.best_windows, set()
    monkeypatch.setattr(search, "best_windows", lambda *given: scans.append(1) or best_windows(*given))
    layouts = [(1, None), (1, (300, 240), (40, 9)), (1, (270, 330), (9, 99))]
    images = [photograph(face, *layout) for face in test_faces.images[:2] for layout in layouts]
    for image in [*images, photograph(test_faces.images[0], 14)]:
        scans.clear()
        fit, (points, confidence, error, likelihood) = model.fit(image), finder.run(None, {"image": image})
        rounds.add(len(scans))
        assert fit.ok and confidence == pytest.approx(fit.confidence.item(), abs=0.01)
        assert np.abs(points - fit.points[0].cpu().numpy()).max() < 2e-3 * fit.pose[0, 0]
        np.testing.assert_allclose(error, fit.expected_error[0].cpu(), rtol=0.05)
        np.testing.assert_allclose(likelihood, fit.likelihood[0].cpu(), atol=0.02)
    assert {0, 1, 3} <= rounds


@pytest.mark.parametrize("shape", [(2, 2), (3, 5000), (150, 100)])
def test_the_search_finds_nothing_where_there_is_nothing(finder, shape):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    for image in noise, 0 * noise:
        points, confidence, error, likelihood = finder.run(None, {"image": image})
        assert confidence < 0.1 and likelihood.max() < 0.5 and np.isfinite([points[:, 0], error]).all()


def test_the_manuals_programs_run_and_one_needs_no_torch(model, folder, test_faces, monkeypatch):
    monkeypatch.chdir(folder)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(photograph(test_faces.images[0], 3))).save("face.jpg", exif=exif)
    module, whole_program, from_boxes = (code for language, code in examples(MANUAL) if language == "python")
    blocked = "import sys; sys.modules.update(torch=None, torchaam=None, onnx=None)\n"
    done = subprocess.run([sys.executable, "-c", blocked + whole_program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    printed, fit = np.loadtxt(done.stdout.splitlines(), usecols=(1, 2, 3)), model.fit("face.jpg")
    np.testing.assert_allclose(printed[:, :2], fit.points[0].cpu(), atol=0.5)
    np.testing.assert_allclose(printed[:, 2], fit.likelihood[0].cpu(), atol=0.02)
    exec(module + whole_program + from_boxes, {})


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
    hybrid.cascade.mix = [0.2, 1.0, -0.5]
    session = session_of(hybrid, tmp_path, dtype=torch.float32, likelihood=True, colour=True)
    assert len(session.get_outputs()) == 4
    for factor in 1, 3:
        images, boxes = enlarged(test_faces, 24, factor)
        images = torch.stack([images.flip(1), images, images.flip(2) / 3], 3)
        clear = clear_of_bin_edges(hybrid, images / 255, boxes)
        assert clear.sum() >= 12
        assert_agrees(session, hybrid, images[clear] / 255, boxes[clear])


def test_mistakes_are_named(aam, tmp_path, capsys):
    with pytest.raises(InputError, match="uint8"):
        export_onnx(aam, tmp_path / "model.onnx", torch.float16)
    aam.save(tmp_path / "a.safetensors")
    for setting in "dtype=int8", "colour=rgb":
        assert main(["export", f"checkpoint={tmp_path / 'a.safetensors'}", f"out={tmp_path}", setting]) == 2
        assert f"{setting} must be" in capsys.readouterr().err
