"""An installed copy works away from the checkout, and writes nothing into itself."""

import os
import shutil
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from PIL import Image

from tests.cli.support import ROOT, TINY, files_in, rows_of

PAGE = ROOT / "torchaam/annotate/page"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(action, *arguments):
    run(sys.executable, "-m", "pip", action, "--no-deps", "--no-build-isolation", "--no-index", *arguments)


def wheel(folder):
    pip("wheel", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the working tree, so that what is not yet committed is tested too."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    for name in ("torchaam", "conf"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run("git", *arguments, cwd=folder)
    return f"git+{folder.as_uri()}"


def served(command, files, **options):
    """What the labelling server answers for each of its page's `files`."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            address = urlsplit(next(line for line in server.stdout if line.startswith("Open")).split()[1])
            connection = HTTPConnection(address.netloc, timeout=60)
            for file in files:
                connection.request("GET", address.path + file)
                yield connection.getresponse().read()
            connection.close()
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Both installs get one place and date, so that the second finds the kernel in the user's cache."""
    return tmp_path_factory.mktemp("home")


@pytest.mark.parametrize("source", [wheel, git_url])
def test_a_read_only_install_trains_predicts_and_labels(source, tmp_path, home, test_faces):
    site, work = home / "site", tmp_path / "work"
    shutil.rmtree(site, ignore_errors=True)
    pip("install", "--no-compile", "--target", site, source(tmp_path / "source"))
    for file in site.rglob("*.py"):
        os.utime(file, (1e9, 1e9))
    # Permissions do not bind root, but a file in the place of each cache folder does.
    for package in site.glob("torchaam/**/__init__.py"):
        (package.parent / "__pycache__").touch()
    installed, folders = files_in(site), [site, *(path for path in site.rglob("*") if path.is_dir())]
    work.mkdir()
    Image.fromarray(test_faces.pixels[0]).save(work / "face.png")
    options = {"cwd": work, "env": os.environ | {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(home)}}
    for folder in folders:
        folder.chmod(0o555)
    try:
        assert str(site) in run(
            sys.executable, "-c", "from torchaam.configs import CONF; print(CONF)", **options
        )
        command = site / "bin" / "torchaam"
        run(command, "train", *TINY, "data.count=8", "out=a", **options)
        run(command, "predict", "checkpoint=a/model.safetensors", "images=face.png", "out=b", **options)
        page = list(served([command, "label", "images=face.png", "open=false"], files_in(PAGE), **options))
    finally:
        for folder in folders:
            folder.chmod(0o755)
    (row,) = rows_of(work / "b")
    assert row["image"] == "face.png" and 0 < float(row["x30"]) < 192
    assert page == [(PAGE / file).read_bytes() for file in files_in(PAGE)]
    assert files_in(site) == installed
