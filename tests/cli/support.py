import csv
import json
from pathlib import Path

import torch

ROOT = Path(__file__).parents[2]
TINY = ["model=baseline", "model.stages.s1.pixels=150", "model.perturbations=4", "threads=1"]


def rows_of(folder):
    with open(Path(folder) / "predictions.csv", newline="", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    assert len(set(header)) == len(header)
    return [dict(zip(header, row, strict=True)) for row in rows]


def points_of(rows):
    return torch.tensor(
        [[[float(row[f"{axis}{n}"] or "nan") for axis in "xy"] for n in range(68)] for row in rows]
    )


def metrics_of(folder):
    return json.loads((Path(folder) / "metrics.json").read_text())


def files_in(folder):
    """All but the hidden records of what a run wrote."""
    files = [path for path in Path(folder).rglob("*") if path.is_file() and not path.match(".torchaam-*")]
    return sorted(path.relative_to(folder).as_posix() for path in files)


def contents_of(folder):
    return {name: Path(folder, name).read_bytes() for name in files_in(folder)}


def interrupt(monkeypatch, owner, name, call, error=KeyboardInterrupt):
    """Make one call of a function raise, counting from 1. Returns the list of all calls."""
    function, calls = getattr(owner, name), []

    def interrupted(*arguments, **options):
        calls.append(arguments)
        if len(calls) == call:
            raise error
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)
    return calls
