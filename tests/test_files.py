import os

import pytest

from torchaam.files import atomic, atomic_all, watching


@pytest.mark.parametrize("count", [1, 100])
def test_contents_reach_the_disk_before_a_file_gets_its_name(count, tmp_path, monkeypatch):
    paths, flushed = [tmp_path / "new" / f"{number}.txt" for number in range(count)], {}

    def fsync(descriptor):
        flushed[os.fstat(descriptor).st_ino] = sum(path.exists() for path in paths)

    monkeypatch.setattr(os, "fsync", fsync)
    with watching() as written, atomic_all(paths) as partials:
        for partial, path in zip(partials, paths):
            partial.write_text(path.name)
    assert [path.read_text() for path in written] == [path.name for path in paths]
    assert [flushed[path.stat().st_ino] for path in paths] == [0] * count
    if os.name == "posix":
        assert flushed[paths[0].parent.stat().st_ino] == count


def test_a_disk_that_fills_at_the_flush_keeps_the_earlier_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "a").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"), atomic(tmp_path / "a") as partial:
        partial.write_text("later")
    assert os.listdir(tmp_path) == ["a"] and (tmp_path / "a").read_text() == "earlier"
