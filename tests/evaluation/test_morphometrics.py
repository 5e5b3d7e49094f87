import subprocess
import sys

import pytest
import torch
from scipy.linalg import orthogonal_procrustes

from torchaam import InputError
from torchaam.evaluation.morphometrics import morphometrics
from torchaam.ops import chunks
from torchaam.ops.similarity import transform


def stacked(columns, prefix):
    return torch.stack([values for name, values in columns.items() if name.startswith(prefix)], 1)


def test_columns_agree_with_scipy_and_the_fit(aam, test_faces, device, monkeypatch):
    monkeypatch.setattr(chunks, "_NUMBERS", 3 * 136)
    fit = aam.fit(test_faces.images, boxes=test_faces.boxes)
    columns, points = morphometrics(aam, fit.points, 0.5), fit.points[3].cpu().double()
    centred = points - points.mean(0)
    rotation, _ = orthogonal_procrustes(centred.numpy(), aam.shape.mean.cpu().numpy())
    expected = centred @ torch.from_numpy(rotation) / centred.norm()
    torch.testing.assert_close(stacked(columns, "procrustes")[3], expected.flatten())
    torch.testing.assert_close(columns["centroid_size_mm"][3], centred.norm() / 2)
    torch.testing.assert_close(stacked(columns, "shape_score").float(), fit.shape.cpu())


def test_shape_is_free_of_pose_and_of_other_rows(aam, test_faces):
    points = test_faces.points[:3].double()
    moved = transform(points, torch.tensor([0.0, -3, 40, 7]).double())
    moved[1, 5] = torch.nan
    before, after = morphometrics(aam, points[:1]), morphometrics(aam, moved)
    for name, values in after.items():
        torch.testing.assert_close(values[:1], before[name] * (3 if name == "centroid_size" else 1))
        assert values[1].isnan()


def test_wrong_arguments_are_named(aam, test_faces):
    with pytest.raises(InputError, match="scale"):
        morphometrics(aam, test_faces.points, [1, 2])
    with pytest.raises(InputError, match="68"):
        morphometrics(aam, test_faces.points[:, :5])


def test_matplotlib_is_not_imported():
    imports = "import sys, torchaam.evaluation.morphometrics, torchaam.model.overlay"
    subprocess.run([sys.executable, "-c", f"{imports}; assert 'matplotlib' not in sys.modules"], check=True)
