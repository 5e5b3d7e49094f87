"""A file with bytes changed at random is read or refused. `MUTATIONS=5000` tries more."""

import contextlib
import io
import os
import random

import numpy as np
import pytest
import tifffile
from PIL import Image

from tests.data.images.support import smooth
from torchaam.data.images import find_images, image_size, read_image
from torchaam.errors import InputError


def encoded(kind):
    file, frames = io.BytesIO(), np.array([smooth(16, 20), 255 - smooth(16, 20)])
    if kind.endswith("tif"):
        tifffile.imwrite(
            file, frames, imagej=kind == "imagej.tif", compression="lzw" if kind == "lzw.tif" else None
        )
    elif kind == "dcm":
        tags = pytest.importorskip("pydicom").Dataset()
        tags.SOPClassUID = "1.2.840.10008.5.1.4.1.1.7"
        tags.set_pixel_data(frames, "RGB", 8, generate_instance_uid=False)
        tags.SOPInstanceUID = "1.2"
        tags.save_as(file, enforce_file_format=True)
    else:
        more = {"save_all": True, "append_images": [Image.fromarray(frames[1])]}
        options = more if kind in ("gif", "png", "webp", "avif") else {}
        Image.fromarray(frames[0]).save(file, Image.registered_extensions()[f".{kind}"], **options)
    return file.getvalue()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "kind", ["tif", "lzw.tif", "imagej.tif", "dcm", "gif", "png", "webp", "avif", "jpg", "jp2", "ppm"]
)
def test_mutated_files_are_read_or_refused(tmp_path, kind):
    clean, path, rng = encoded(kind), tmp_path / f"a.{kind}", random.Random(kind)
    for _ in range(int(os.environ.get("MUTATIONS", 40))):
        data = bytearray(clean)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(min(len(data), rng.choice([60, 400, 9999])))] = rng.randrange(256)
        path.write_bytes(data[: rng.choice([None, None, rng.randrange(len(data))])])
        for page in find_images(path)[:3]:
            with contextlib.suppress(InputError):
                size = image_size(page)
                if max(size) < 2000:  # a larger one only takes longer
                    assert read_image(page, colour=rng.random() < 0.5).shape[:2] == size
