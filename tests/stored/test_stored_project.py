"""Labelling projects that releases have saved keep opening, whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from torchaam.annotate.opening import open_project
from torchaam.annotate.project.store import VERSION

HERE = Path(__file__).parent
LABELS = [[4, 5], [20.25, 6], [22, 14], [21, 22], [np.nan, np.nan]]


@pytest.mark.parametrize("version", range(1, VERSION + 1))
@pytest.mark.parametrize("is_whole", [True, False], ids=["whole", "labels alone"])
def test_a_stored_project_opens(version, is_whole, tmp_path):
    folder = shutil.copytree(HERE / f"project{version}", tmp_path / "moved")
    before = json.loads((folder / "labels.json").read_bytes())
    if not is_whole:
        (folder / "labels.project").unlink()
    with open_project(folder / "labels.json") as project:
        scheme, done = project.scheme, project.entries["done.png"]
        assert scheme.names == ["tip", "edge 1", "edge 2", "edge 3", "base"] and scheme.scale == 0.25
        assert scheme.line_indices(scheme.ids) == [[0, 4], [1, 2], [2, 3]] and scheme.curves[0].name == "edge"
        points, hidden = done.accepted[0].labels(scheme.ids)
        np.testing.assert_array_equal(points, LABELS)
        assert hidden.tolist() == [True, False, False, False, False]
        assert len(done.accepted) == 2 and done.scale == 0.5
        assert [entry.name for entry in project.missing] == ["gone.png"] and project.notes == []
        if is_whole:
            (draft,) = project.entries["draft.png"].shapes
            assert draft.to_json()["points"]["1"] == {"x": 9, "y": 8, "mark": "doubtful", "error": 1.5}
            assert not draft.accepted and project.entries["skipped.png"].skipped and done.checked
            assert project.settings["errors"] == [[2, 0.03]]
    assert json.loads((folder / "labels.json").read_bytes())["annotations"] == before["annotations"]
