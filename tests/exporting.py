"""Exporting a model, and holding the file to its fits."""

import logging
from unittest import mock

import numpy as np
import pytest

import torchaam
from torchaam.model.export import export_onnx


def quickly():
    """With pytest's handlers on this logger, torch would record a stack for every step of a trace."""
    return mock.patch.object(logging.getLogger("torch.__trace"), "handlers", [])


def session_of(aam, folder, **options):
    pytest.importorskip("onnxruntime")
    with quickly():
        export_onnx(aam, folder / "model.onnx", **options)
    assert [path.name for path in folder.iterdir()] == ["model.onnx"]
    return opened(folder / "model.onnx")


def opened(file):
    import onnx
    import onnxruntime

    onnx.checker.check_model(file)
    assert torchaam.__path__[0].encode() not in file.read_bytes()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(file, settings)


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
