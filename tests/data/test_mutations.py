"""A damaged label file loads or raises InputError, and nothing else."""

import json
import random
import re

import numpy as np
import pytest
from PIL import Image

from tests.data import other_tools
from torchaam.data.dataset import Dataset
from torchaam.data.loading import load_dataset
from torchaam.data.writing import WRITE_FORMATS, write_dataset
from torchaam.errors import InputError

SHAPE = np.array([[10.0, 12], [40, 10], [45, 35], [12, 30]])
PAIRS = "".join(f"{x} {y}\n" for x, y in SHAPE)
OTHER_FILES = other_tools.FILES | {
    "a.asf": "4\n" + "".join(f"0 1 {x / 100} {y / 50} 0 0 0\n" for x, y in SHAPE) + "a.png\n",
    "a.ljson": json.dumps({"groups": {"g": {"landmarks": {"points": SHAPE.tolist()}}}}),
    "curves.tps": f"LM=4\n{PAIRS}CURVES=1\nPOINTS=4\n{PAIRS}ID=a\nSCALE=0.1\nCOMMENT=x\n",
    "CollectedData.csv": "scorer,s,s,s,s,s,s,s\nindividuals,i,i,i,i,i,i,i\nbodyparts,n,n,n,e,e,t,t\n"
    "coords,x,y,visible,x,y,x,y\na.png,10,12,2,40,10,45,35\nb.jpg,10,12,1,40,10,45,35\n",
    "named.csv": "file,n_x,n_y,n_v,e_x,e_y,t_x,t_y,bbox_x\na.png,10,12,2,40,10,45,35,1\n",
}
WORDS = [
    *(
        "",
        "0",
        "-1",
        "1e308",
        "-1e40",
        "1e999",
        "nan",
        "Infinity",
        "9" * 5000,
        "²",
        "null",
        "true",
        "[]",
        "{}",
    ),
    *(
        '""',
        "[[1]]",
        '"x"',
        '"\\u0000"',
        '"\\ud800"',
        "\n",
        '"',
        ",",
        "..",
        "/",
        "%00",
        "#page2",
        "&#0;",
        "a" * 300,
    ),
]


def mutated(content, chance):
    for _ in range(chance.randint(1, 3)):
        pieces = chance.choice([rb'"[^"]*"|[\w.]+|.', rb".*?\n|.+", rb"\[[^][]*\]|{[^{}]*}|.", rb"."])
        parts = re.findall(pieces, content, re.DOTALL) or [b""]
        at = chance.choices(range(len(parts)), [min(len(part), 4) ** 2 + 0.1 for part in parts])[0]
        word = chance.choice(WORDS).encode()
        parts[at] = chance.choice(
            [b"", parts[at] * 2, chance.choice(parts), chance.randbytes(1), *[word] * 4]
        )
        content = b"".join(parts[: at + 1] if chance.random() < 0.05 else parts)
    return content


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [*WRITE_FORMATS, *OTHER_FILES])
def test_mutated_files(tmp_path, kind, rounds=150):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (100, 50)).save(tmp_path / "a.png")
    Image.new("L", (100, 50)).save(tmp_path / "b.jpg", exif=exif)
    if kind in OTHER_FILES:
        path, files = tmp_path / kind, [tmp_path / kind]
        path.write_text(OTHER_FILES[kind])
    else:
        images = [tmp_path / name for name in ("a.png", "a.png", "b.jpg")]
        data = Dataset.from_arrays(images, [SHAPE, SHAPE + 12, SHAPE], list("netp"), scale=0.5)
        path = tmp_path / "out" / ("labels" if kind == "pts" else f"labels{WRITE_FORMATS[kind]}")
        write_dataset(data, path, kind, {"confidence": [1, 1, 1], "ok": [1, 1, 1]})
        files = sorted(path.iterdir()) if kind == "pts" else [path]
    chance, outcomes = random.Random(0), set()
    for _ in range(rounds):
        file = chance.choice(files)
        content = file.read_bytes()
        file.write_bytes(mutated(content, chance))
        options = chance.choice(
            [{}, {"exif": "upright", "curves": True}, {"images": tmp_path, "exif": "stored"}]
        )
        try:
            data = load_dataset(chance.choice([path, file.parent]), **options)
            assert not data.points.isinf().any() and (data.scale is None or not data.scale.isinf().any())
            write_dataset(data, tmp_path / ".again", chance.choice(["tps", "dlib", "coco", "csv"]))
            outcomes.add("loaded")
        except InputError:
            outcomes.add("refused")
        file.write_bytes(content)
    assert outcomes == {"loaded", "refused"}
