"""A small project on generated faces, a server for it, and a person at its page."""

import errno
import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

import torchaam
from torchaam.annotate.learning.jobs import Setup
from torchaam.annotate.project.project import Project
from torchaam.annotate.server import Server
from torchaam.training.config import config_as_dict, model_config

ROOT = Path(__file__).parents[2]
KEPT = [36, 45, 30, 48, 54, 8]
NAMES = ["right eye", "left eye", "nose", "right corner", "left corner", "chin"]
PATIENCE = 120  # seconds; the first training on a machine compiles the kernel


@cache
def _faces():
    return torchaam.demo_dataset("train", 12)


def write_faces(folder, count=4):
    """Saves 0.png, 1.png and so on, and returns their (P, 2) points by name."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        Image.fromarray(_faces().images[number]).save(folder / f"{number}.png")
    return {f"{n}.png": _faces().points[n, KEPT].double().numpy().round(2) for n in range(count)}


def begin(folder, count=4, labelled=0):
    """An open project with its landmarks, and the true points of its images."""
    truth = write_faces(folder / "images", count)
    project = Project(folder / "labels.json", folder / "images")
    project.set_scheme(project.scheme.with_landmarks(NAMES, [(0, 1)]))
    for name in list(truth)[:labelled]:
        project.accept(name, truth[name])
    return project, truth


def labels_in(file):
    """By image, the (M, P, 3) keypoints of a COCO file."""
    document, found = json.loads(Path(file).read_text()), {}
    names = {image["id"]: image["file_name"] for image in document["images"]}
    for annotation in document["annotations"]:
        found.setdefault(names[annotation["image_id"]], []).append(
            np.reshape(annotation["keypoints"], (-1, 3))
        )
    return {name: np.array(objects) for name, objects in found.items()}


def until(condition):
    end = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < end, "it never came to pass"
        time.sleep(0.02)
    return result


@contextmanager
def serving(session, results):
    server = Server(session, lambda: results)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server
    finally:
        server.stop()
        thread.join()


@contextmanager
def command(*settings, cwd):
    """`torchaam label` in a process of its own. Yields that, and the address that it printed."""
    start = f"import sys; sys.path.insert(0, {str(ROOT)!r}); from torchaam.cli.main import program; program()"
    words = [sys.executable, "-c", start, "label", "open=false", *map(str, settings)]
    with subprocess.Popen(words, cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = (re.search(r"http://127\.0\.0\.1:\d+/\S+", line) for line in process.stdout)
            yield process, next(filter(None, lines))[0]
        finally:
            process.kill()


def small_setup(**settings):
    """The default preset on few samples."""
    return Setup(
        config_as_dict(model_config("standard", perturbations=40, adapt=False)), device="cpu", **settings
    )


@contextmanager
def full_disk(monkeypatch):
    """Writing a file stops half way."""

    def write_half(path, content):
        with open(path, "wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_half)
        yield
