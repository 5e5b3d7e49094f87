import csv
import html
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from PIL import Image

from torchaam.evaluation.check_report import write_check
from torchaam.evaluation.learning import LearningCurve
from torchaam.evaluation.metrics import score
from torchaam.evaluation.report import write_report
from torchaam.evaluation.suspects import Suspect
from torchaam.training.crossvalidation import CrossValidation

NAME = '=<img src=x onerror="document.title=1">$\\nope$'
PROBE = """<script>addEventListener("load", () => {
  const all = (query) => [...document.querySelectorAll(query)];
  document.body.dataset.seen = JSON.stringify({
    charts: all("img").map((image) => image.naturalWidth),
    headline: all("#headlines b")[0].innerText,
    names: all("#landmarks td:nth-child(2)").map((cell) => cell.textContent),
    dots: all("#fits svg path:last-of-type").map((path) => path.getBoundingClientRect().width),
    lines: all("#fits path.lines").length,
    overflow: document.documentElement.scrollWidth - innerWidth,
  });
})</script>"""


def rendered(page, folder):
    """What PROBE sees in a copy of `page` that lies alone in `folder`."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    folder.mkdir()
    (folder / "page.html").write_bytes(page.read_bytes() + PROBE.encode())
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update window-size=1200,900 dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    dom = subprocess.check_output([*command, (folder / "page.html").as_uri()], encoding="utf-8", timeout=120)
    return json.loads(html.unescape(re.search('data-seen="(.*?)"', dom)[1]))


def test_the_report_renders_in_a_browser(aam, test_faces, tmp_path):
    data = replace(test_faces, names=[NAME, *test_faces.names[1:]], lines=[[0, 1], [1, 2]])
    fit = aam.fit(data.images, boxes=data.boxes)
    scores = score(fit.points, data, [NAME, 16])
    page, curve, overlays = write_report(tmp_path, aam, data, fit, scores, {})
    assert Image.open(curve).format == Image.open(overlays).format == "PNG"
    seen = rendered(page, tmp_path / "alone")
    assert len(seen["charts"]) == 5 and min(seen["charts"]) > 500
    assert float(seen["headline"]) == pytest.approx(scores.mean_error.mean().item(), rel=0.01)
    assert seen["names"][0] == data.names[scores.landmark_error.argmax()]
    assert NAME in seen["names"]
    assert len(seen["dots"]) == 12 and min(seen["dots"]) > 100
    assert seen["lines"] == 24  # the labels' and the fit's, in each picture
    assert seen["overflow"] <= 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("lost", [1, 24])
def test_the_report_copes_with_missing_labels_and_fits(hybrid, test_faces, tmp_path, lost):
    data = replace(test_faces, points=test_faces.points.clone())
    data.points[:, 3] = data.points[23] = torch.nan
    fit = hybrid.fit(data.images, boxes=data.boxes)
    columns = [
        each.cpu().clone()
        for each in (fit.points, fit.confidence, fit.expected_error, fit.likelihood, fit.steps)
    ]
    for column, value in zip(columns, (torch.nan, 0, torch.nan, 0, torch.nan)):
        column[:lost] = value
    curve = LearningCurve([5, 16], data, torch.stack([fit.steps[:, 0].cpu(), columns[0]]))
    held = CrossValidation(data, torch.arange(24) % 3, *columns, "search", fit, curve)
    extra = {"training_time": {"value": 12.34, "unit": "s"}}
    text = write_report(tmp_path, hybrid, data, held, held.score(), extra)[0].read_text("utf-8")
    assert "Worst: no fit" in text and "in 3 folds" in text and "Training time <b>12.3</b>" in text
    assert text.count("from a box</div>") == 4 and curve.verdict() in html.unescape(text)
    assert re.findall(r"Stage (\d) <small>brightness", text) == ["2", "3", "4"]
    assert not re.search(r"\b(nan|inf)\b", re.sub('"data:.*?"', "", text))


def test_the_check_numbers_labels_and_keeps_names_as_text(test_faces, tmp_path):
    data = replace(test_faces, paths=[Path(NAME), *test_faces.paths[1:]], points=test_faces.points.clone())
    data.points[0, 5] = torch.nan
    suspects = [Suspect(0, 1.9, "+a, and b", (1, 2)), Suspect(7, 0.6, "far")]
    page, table = write_check(tmp_path, data, test_faces.points + 1, suspects)
    text = page.read_text("utf-8")
    assert "<img" not in text and NAME in html.unescape(text)
    assert (text.count("<circle"), text.count(">67</text>"), text.count(">5</text>")) == (2, 24, 23)
    assert list(csv.reader(table.read_text("utf-8").splitlines()))[1:] == [
        ["1", "'" + NAME, "0", "1.900", "'+a, and b"],
        ["2", "test_0007.png", "7", "0.600", "far"],
    ]
