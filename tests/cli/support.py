import csv
import json
from pathlib import Path

import torch

ROOT = Path(__file__).parents[2]
TINY = ["model=baseline", "model.stages.s1.pixels=150", "model.perturbations=4", "threads=1"]


def rows_of(folder):
    with open(Path(folder) / "predictions.csv", newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def points_of(rows):
    return torch.tensor(
        [[[float(row[f"{axis}{n}"] or "nan") for axis in "xy"] for n in range(68)] for row in rows]
    )


def metrics_of(folder):
    return json.loads((Path(folder) / "metrics.json").read_text())


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())
