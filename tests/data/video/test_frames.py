import sys
import threading
from fractions import Fraction

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from torchaam.data.video import (
    USUAL_RATE,
    all_frames,
    decoded_frames,
    frame_count,
    frame_rate,
    read_frames,
    video_encoder,
)
from torchaam.data.video.frames import FrameRecord, _ahead, some_frames
from torchaam.errors import InputError

av = pytest.importorskip("av")


def picture(level=200, height=48, width=64):
    """Red in its top left corner only."""
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[:16, :32, 0] = level
    return pixels


def assert_alike(found, expected):
    assert found.shape == expected.shape and np.abs(found.astype(int) - expected).mean() < 4


@pytest.mark.parametrize("name", ["a.mp4", "a.MOV", "take:1.mkv", "a.avi", "a.webm"])
def test_round_trip(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with video_encoder(name, 10) as append:
        for level in range(50, 250, 40):
            append(picture(level))
    frames = list(read_frames(name))
    assert [frame.name for frame in frames] == list("01234") and frame_rate(name) == pytest.approx(10)
    assert [frame.time for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert [int(frame.image[8, 8, 0]) for frame in frames] == pytest.approx(range(50, 250, 40), abs=10)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.webm"])
def test_frames_are_written_at_their_times(name, tmp_path):
    with video_encoder(tmp_path / name, 10) as append:
        for time in (0, 0.1, 0.25, 0.9, 0.9, None):
            append(picture(), time)
    assert [frame.time for frame in read_frames(tmp_path / name)] == pytest.approx(
        [0, 0.1, 0.25, 0.9, 0.905, 1.005]
    )


def test_odd_and_changing_sizes(tmp_path):
    with video_encoder(tmp_path / "a.mp4", 29.97) as append:
        append(picture(height=47, width=63))
        append(picture().repeat(2, 0).repeat(2, 1))
    for frame in read_frames(tmp_path / "a.mp4"):
        assert_alike(frame.image, picture())


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_phone_videos_come_upright(turns, mirrored, tmp_path):
    with av.open(tmp_path / "a.mov", "w") as container:
        stream = container.add_stream("h264", rate=30, width=64, height=48)
        stream.set_display_rotation(90 * turns, hflip=mirrored)  # anticlockwise, then mirrored
        container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(), "rgb24")) + stream.encode())
    [frame] = read_frames(tmp_path / "a.mov")
    assert_alike(frame.image, np.rot90(picture(), turns)[:, :: -1 if mirrored else 1])


def test_deep_grey_keeps_its_levels(tmp_path):
    grey = np.arange(48 * 64, dtype=np.uint16).reshape(48, 64)
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=30, width=64, height=48, pix_fmt="gray16le")
        container.mux(stream.encode(av.VideoFrame.from_ndarray(grey, "gray16le")) + stream.encode())
    np.testing.assert_array_equal(next(read_frames(tmp_path / "a.mkv")).image, grey)


def test_folder_needs_no_pyav(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    for name in "f10.png", "f2.PNG":
        Image.fromarray(picture()).save(tmp_path / name)
    expected = [("f2.PNG", 0, tmp_path / "f2.PNG"), ("f10.png", 1 / USUAL_RATE, tmp_path / "f10.png")]
    assert list(read_frames(tmp_path)) == expected and frame_rate(tmp_path) == USUAL_RATE
    (tmp_path / "a.mp4").touch()
    with pytest.raises(InputError, match=r"torchaam\[video\]"):
        next(read_frames(tmp_path / "a.mp4"))


def test_bad_sources_are_named(tmp_path):
    (tmp_path / "text.mp4").write_text("not a video")
    with pytest.raises(InputError, match=r"text\.mp4: cannot read"):
        next(read_frames(tmp_path / "text.mp4"))
    with pytest.raises(InputError, match=r"missing\.mp4: no such"):
        next(read_frames(tmp_path / "missing.mp4"))


def test_failure_keeps_the_old_file(tmp_path):
    (tmp_path / "a.mp4").write_text("old")
    with pytest.raises(KeyError), video_encoder(tmp_path / "a.mp4", 25) as append:
        append(picture())
        raise KeyError
    for name, rate, reason in ("a.mp4", 25, "no frames"), ("a.txt", 25, "must end"), ("a.mp4", 0, "rate"):
        with pytest.raises(InputError, match=reason), video_encoder(tmp_path / name, rate):
            pass
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("turns", [0, 1])
@pytest.mark.parametrize("name, width", [("a.mp4", 32), ("a.mkv", 48), ("a.mov", 96)])
def test_pixels_that_are_not_square_are_stretched_as_a_player_does(tmp_path, name, width, turns):
    stored = np.array(Image.fromarray(picture()).resize((width, 48)))
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream("h264", rate=30, width=width, height=48)
        stream.codec_context.sample_aspect_ratio = Fraction(64, width)
        stream.set_display_rotation(90 * turns)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(stored, "rgb24")) + stream.encode())
    assert_alike(next(read_frames(tmp_path / name)).image, np.rot90(picture(), turns))
    assert_alike(next(read_frames(tmp_path / name, square_pixels=False)).image, np.rot90(stored, turns))


def test_a_tiff_stack_is_a_video(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    stack, path = np.arange(6 * 20 * 30, dtype=np.uint16).reshape(6, 20, 30), tmp_path / "a.tif"
    tifffile.imwrite(path, stack, imagej=True, metadata={"axes": "TYX", "finterval": 0.5})
    names, times, images = zip(*read_frames(path))
    assert names == tuple(f"{path.stem}#page{n}{path.suffix}" for n in range(1, 7))
    assert times == (0, 0.5, 1, 1.5, 2, 2.5) and np.array_equal(images, stack)
    assert frame_count(path) == 6 and frame_rate(path) == 2
    path.write_bytes(path.read_bytes()[: 4 * stack[0].nbytes])
    records = list(all_frames(path, start=2))
    assert [(each.number, "ends early" in each.problem) for each in records] == list(
        zip(range(2, 6), [False, True, True, True])
    )


def test_a_gif_has_its_own_times(tmp_path):
    first, *rest = (Image.fromarray(picture(level)) for level in (50, 100, 150))
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=[100, 300, 100])
    assert [frame.time for frame in read_frames(tmp_path / "a.gif")] == pytest.approx([0, 0.1, 0.4])


def test_tags_need_not_be_utf8(tmp_path):
    with video_encoder(tmp_path / "a.mkv", 25) as append:
        append(np.zeros((16, 16, 3), np.uint8))
    content = (tmp_path / "a.mkv").read_bytes()
    assert b"Lavf" in content  # the muxer's name
    (tmp_path / "a.mkv").write_bytes(content.replace(b"Lavf", "Lävf".encode("latin-1")))
    assert len(list(read_frames(tmp_path / "a.mkv"))) == 1


@pytest.mark.parametrize("colour_range", [1, 2])  # FFmpeg's numbers for 16 to 235, and 0 to 255
@pytest.mark.parametrize("form", ["gray", "yuv420p", "yuv422p", "yuv444p", "yuv420p10le"])
def test_a_grey_frame_is_decoded_to_the_values_that_it_has_in_rgb(tmp_path, form, colour_range):
    ramp = np.dstack([np.resize(np.arange(256, dtype=np.uint8), (48, 70))] * 3)
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=30, width=70, height=48, pix_fmt=form)
        stream.codec_context.color_range = colour_range
        stream.set_display_rotation(90)
        for pixels in ramp, picture(width=70), ramp[::-1].copy():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())
    quick, plain = (
        [each.image for each in read(tmp_path / "a.mkv")] for read in (decoded_frames, all_frames)
    )
    assert [each.ndim for each in quick] == {"gray": [2, 2, 2], "yuv420p10le": [3, 3, 3]}.get(form, [2, 3, 2])
    for found, rgb in zip(quick, plain, strict=True):
        assert (np.atleast_3d(found) == rgb).all()
    with av.open(tmp_path / "a.mkv") as container:
        assert np.array_equal(
            plain, [np.rot90(each.to_ndarray(format="rgb24")) for each in container.decode()]
        )


def test_a_folder_is_decoded_in_order_past_a_bad_file(tmp_path):
    for level in range(9):
        Image.fromarray(picture(level)).save(tmp_path / f"{level}.png")
    (tmp_path / "4.png").write_bytes(b"")
    records = list(decoded_frames(tmp_path, start=2))
    assert "4.png" in records.pop(2).problem
    assert [(each.number, each.image[0, 0, 0]) for each in records] == [(n, n) for n in (2, 3, 5, 6, 7, 8)]


def test_decoding_ahead_gives_the_same_frames_and_errors_and_leaves_no_thread(tmp_path, monkeypatch):
    with video_encoder(tmp_path / "a.mp4", 25) as append:
        for level in range(0, 240, 20):
            append(picture(level))
    threads, frames = threading.active_count(), {}
    for count in 1, 2:
        monkeypatch.setattr(torch, "get_num_threads", lambda count=count: count)
        frames[count] = [frame.image for frame in read_frames(tmp_path / "a.mp4")]
    assert len(frames[1]) == 12 and np.array_equal(frames[1], frames[2])
    for _ in read_frames(tmp_path / "a.mp4"):
        assert threading.active_count() == threads + 1
        break
    (tmp_path / "a.mp4").write_text("not a video")
    with pytest.raises(InputError, match="cannot read"):
        next(read_frames(tmp_path / "a.mp4"))
    assert threading.active_count() == threads


@pytest.mark.parametrize(("size", "ahead"), [(100, 128), (5_000_000, 10), (10**8, 4)])
def test_how_far_decoding_runs_ahead_depends_on_the_frames_bytes(monkeypatch, size, ahead):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    decoded = threading.Semaphore(0)

    def records():
        for number in range(200):
            decoded.release()
            yield FrameRecord(number, "", 0.0, np.broadcast_to(np.uint8(0), size))

    next(frames := _ahead(records()))
    assert all(decoded.acquire(timeout=30) for _ in range(1 + ahead)) and not decoded.acquire(timeout=0.05)
    frames.close()


def test_frames_are_named_in_runs_and_the_rest_are_counted():
    names = {number: f"f{number}" for number in (3, 4, 5, 9, 11, 12, 20)}
    assert some_frames(names, 2) == "f3 to f5, f9 and 3 more"
    assert some_frames(names) == "f3 to f5, f9, f11 to f12, f20" and some_frames({}) == ""


def test_a_frame_too_small_to_fit_is_named(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("ffv1", rate=30, width=8, height=1, pix_fmt="gray")
        frame = av.VideoFrame.from_ndarray(np.zeros((1, 8), np.uint8), "gray")
        container.mux(stream.encode(frame) + stream.encode())
    with pytest.raises(InputError, match=r"a\.mkv: 1 of 1 frames .* 8x1"):
        list(read_frames(tmp_path / "a.mkv"))
