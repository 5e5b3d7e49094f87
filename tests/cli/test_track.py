import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import torchaam
from tests.cli.support import contents_of, files_in, interrupt, points_of, rows_of
from torchaam.cli.main import main
from torchaam.data.video import read_frames


@pytest.fixture
def pixels(test_faces):
    """A face that moves right by a pixel a frame, in noise, which the tracker's smoothing has to damp."""
    noise = np.random.default_rng(0).integers(-9, 10, (12, 192, 192))
    return [(np.roll(test_faces.pixels[0], n, 1) + noise[n]).clip(0, 255).astype(np.uint8) for n in range(12)]


@pytest.fixture
def track(checkpoint, device, pixels):
    Path("frames").mkdir()
    for number, frame in enumerate(pixels):
        Image.fromarray(frame).save(f"frames/{number}.png")
    return lambda *more: main(
        ["track", f"checkpoint={checkpoint}", f"device={device}", "video=frames", *more]
    )


def write_avi(path, pixels, times=None):
    """Motion JPEG, whose frames are damaged one at a time. Returns where each frame begins."""
    av = pytest.importorskip("av")
    with av.open(path, "w") as container:
        stream = container.add_stream("mjpeg", rate=25, width=192, height=192, pix_fmt="yuvj420p")
        for frame, time in zip(pixels, times or range(len(pixels))):
            frame = av.VideoFrame.from_ndarray(frame, "gray")
            frame.pts = time
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    with av.open(path) as container:
        return [packet.pos for packet in container.demux() if packet.size]


def error_at(rows, number, test_faces):
    return (points_of(rows)[number] - test_faces.points[0] - torch.tensor([number, 0])).norm(dim=1).mean()


def test_a_folder_and_then_its_overlay(track, folder, test_faces):
    pytest.importorskip("av")
    for number in (0, 2):
        os.truncate(f"frames/{number}.png", 999)
    shutil.copy(folder / "test_0000.pts", "first.pts")
    assert track("points=first.pts", "overlays=true", "out=a") == 3
    rows = rows_of("a")
    assert [row["ok"] for row in rows] == list("010111111111") and "2.png" in rows[2]["problem"]
    assert {row["folder"] for row in rows} == {"../frames"} and error_at(rows, 11, test_faces) < 2
    is_black = [frame.image.max() < 20 for frame in read_frames("a/overlay.mp4")]
    assert is_black == [bool(row["problem"]) for row in rows]
    assert track("video=a/overlay.mp4", "out=b") == 0
    rows = rows_of("b")
    assert [float(row["time"]) for row in rows] == pytest.approx(np.arange(12) / 25)
    assert [(row["frame"], row["folder"]) for row in rows] == [(str(n), "") for n in range(12)]


def test_a_wrong_box_leaves_nothing(track):
    assert track("box=[1,2]", "out=a") == 2
    assert not Path("a").exists()


def test_a_tiff_stack_is_a_video(track, pixels, test_faces):
    first, *others = map(Image.fromarray, pixels)
    first.save("stack.tif", save_all=True, append_images=others)
    assert track("video=stack.tif", f"box={test_faces.boxes[0].tolist()}", "out=a") == 0
    rows = rows_of("a")
    assert len(rows) == 12 and error_at(rows, 11, test_faces) < 2
    back = torchaam.load_dataset("a/predictions.csv")
    assert back.paths == [Path(f"stack#page{page}.tif") for page in range(1, 13)]


def test_a_damaged_frame_and_a_cut_end_get_problems(track, pixels, test_faces):
    starts = write_avi("clip.avi", pixels)
    with open("clip.avi", "r+b") as file:
        file.seek(starts[4])
        file.write(bytes(starts[5] - starts[4] - 16))
        file.truncate(starts[10] - 8)
    assert track("video=clip.avi", "overlays=true", "out=a") == 3
    rows = rows_of("a")
    assert [int(row["frame"]) for row in rows if row["problem"]] == [4, 10, 11]
    assert [row["ok"] for row in rows] == list("111101111100") and error_at(rows, 9, test_faces) < 2
    assert len(list(read_frames("a/overlay.mp4"))) == 12


def test_the_overlay_keeps_the_times_of_its_source(track, pixels):
    write_avi("clip.mkv", pixels[:5], times=[0, 1, 2, 9, 10])
    assert track("video=clip.mkv", "overlays=true", "out=a") == 0
    times = [frame.time for frame in read_frames("a/overlay.mp4")]
    assert times == pytest.approx([0, 0.04, 0.08, 0.36, 0.4], abs=2e-3)


@pytest.mark.parametrize("overlays", [False, True])
@pytest.mark.parametrize("video", ["frames", "clip.avi"])
def test_a_resumed_run_is_an_unbroken_one(track, pixels, test_faces, video, overlays, monkeypatch, capsys):
    if overlays or video != "frames":
        write_avi("clip.avi", pixels)
    os.truncate("frames/0.png", 999)  # so that the box is still unused at the first interruption
    Image.new("L", (192, 192)).save("frames/3.png")
    given = [f"video={video}", f"overlays={overlays}", f"box={test_faces.boxes[0].tolist()}", "smoothing=2"]
    status, summary = track(*given, "out=whole"), capsys.readouterr().out
    for call in (1 if video == "frames" else 2, 4, 3):  # an unreadable frame is not tracked
        with monkeypatch.context() as patch:
            interrupt(patch, torchaam.Tracker, "advance", call)
            assert track(*given, "out=cut", "resume=true") == 130
    assert [name for name in files_in("cut") if name[0] != "."] == ["predictions.partial.csv"]
    assert track(*given, "out=cut", "resume=true", "smoothing=1") == 2
    assert "smoothing=2 (now 1)" in capsys.readouterr().err
    calls = interrupt(monkeypatch, torchaam.Tracker, "advance", None)
    assert track(*given, "out=cut", "resume=true") == status
    assert len(calls) == 6 and contents_of("cut") == contents_of("whole")
    assert capsys.readouterr().out.endswith(summary.replace("whole", "cut"))


def test_another_video_of_the_same_name_is_not_resumed(track, pixels, monkeypatch, capsys):
    write_avi("clip.avi", pixels)
    interrupt(monkeypatch, torchaam.Tracker, "advance", 3)
    assert track("video=clip.avi", "out=a") == 130
    write_avi("clip.avi", pixels[::-1])
    assert track("video=clip.avi", "out=a", "resume=true") == 2
    assert "the video" in capsys.readouterr().err
