"""Exporting a model, and holding the file to its fits."""

import logging
from unittest import mock

import numpy as np
import pytest

import torchaam
from torchaam.model.export import export_onnx


def session_of(aam, folder, **options):
    onnxruntime = pytest.importorskip("onnxruntime")
    # With pytest's handlers on it, torch would record a stack for every step of the trace.
    with mock.patch.object(logging.getLogger("torch.__trace"), "handlers", []):
        export_onnx(aam, folder / "model.onnx", **options)
    assert [path.name for path in folder.iterdir()] == ["model.onnx"]
    assert torchaam.__path__[0].encode() not in (folder / "model.onnx").read_bytes()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(folder / "model.onnx", settings)


def assert_agrees(session, aam, images, boxes):
    points, confidence, error, *likelihood = session.run(
        None, {"images": images.numpy(), "boxes": boxes.numpy()}
    )
    fit = aam.fit(list(images), boxes)
    assert np.linalg.norm(points - fit.points.cpu().numpy(), axis=2).max() < 1e-4 * images.shape[2]
    np.testing.assert_allclose(confidence, fit.confidence.cpu(), atol=1e-3)
    np.testing.assert_allclose(error, fit.expected_error.cpu(), rtol=0.02)
    for each in likelihood:
        np.testing.assert_allclose(each, fit.likelihood.cpu(), atol=0.01)
