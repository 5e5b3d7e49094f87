import sys

import pytest
from PIL import Image

from torchaam.data.images import find_images, list_images, read_image
from torchaam.errors import InputError


def test_folders_globs_and_files(tmp_path, caplog):
    folder = tmp_path / "set [1]"
    for name in ["a10.jpg", "A2.PNG", "._a2.png", ".hidden/b.jpg", "sub/c.tif", "a2.pts", "LICENSE"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    Image.new("L", (4, 4)).save(folder / "download", "JPEG")
    assert [path.name for path in find_images(folder)] == ["A2.PNG", "a10.jpg", "download", "c.tif"]
    assert len(list_images(folder, depth=0)) == 3 and not caplog.messages
    assert find_images(tmp_path / "*" / "a*") == find_images(folder / "a10.jpg") == [folder / "a10.jpg"]
    with pytest.raises(InputError, match="no images"):
        find_images(tmp_path / "absent")


def test_what_looks_like_an_image_and_is_left_out_is_named(tmp_path, caplog):
    names = ["a.CR2", "b.dng", "c.czi", "d.nd2", "e.nii", "f.nii.gz", "g.jxl", "h.mp4"]
    for name in [*names, "notes.txt"]:
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="no images") as refusal:
        find_images(tmp_path)
    (tmp_path / "z.jpg").touch()
    assert find_images(tmp_path, quiet=True) == [tmp_path / "z.jpg"] and not caplog.messages
    for source in (tmp_path, tmp_path / "*"):
        caplog.clear()
        assert find_images(source) == [tmp_path / "z.jpg"]
        assert {record.name for record in caplog.records} == {"torchaam"}
        for text in (caplog.text, str(refusal.value)):
            assert all(name in text for name in names) and "notes.txt" not in text


@pytest.mark.parametrize(
    "module, name, start, extra",
    [
        ("pydicom", "IM1", bytes(128) + b"DICM", "dicom"),
        ("pillow_heif", "a.heic", b"\0\0\0\x18ftypheic", "heic"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, caplog, monkeypatch, module, name, start, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).write_bytes(start)
    [path] = find_images(tmp_path)
    assert f"torchaam[{extra}]" in caplog.text and name in caplog.text
    with pytest.raises(InputError, match=rf"{name}: .*torchaam\[{extra}\]"):
        read_image(path)
