"""Every frame keeps its row, its number and its time, and a frame called good is the sound file's frame."""

import contextlib
import os
import random
import struct
from fractions import Fraction

import numpy as np
import pytest

from tests.data.video.support import COUNT, RATE, av, packet_spans, plainly_decoded, record
from torchaam.data.video import all_frames, frame_count, read_frames
from torchaam.errors import InputError

KINDS = [
    (".avi", "mjpeg"),
    (".avi", "h264 B"),
    (".avi", "mpeg4 B"),
    (".mp4", "h264"),
    (".mp4", "h264 open"),
    (".mov", "hevc"),
    (".mkv", "h264 B"),
    (".webm", "vp8"),
    (".webm", "vp9"),
    (".ts", "h264 B"),
    (".m2ts", "h264"),
    (".ts", "mpeg2 B"),
]


class Clip:
    def __init__(self, path):
        self.path, self.data = path, path.read_bytes()
        self.frames, self.spans = plainly_decoded(path), packet_spans(path)
        self.is_stream = path.suffix in (".ts", ".m2ts")

    def zeroed(self, start, count):
        return self.checked(self.data[:start] + bytes(count) + self.data[start + count :])

    def checked(self, data):
        """The numbers of the bad frames, and how many frames there are in all."""
        self.path.write_bytes(data)
        records = list(all_frames(self.path))
        assert [each.number for each in records] == list(range(len(records)))
        assert [each.time for each in records] == pytest.approx(np.arange(len(records)) / RATE, abs=1e-3)
        for each in records:
            assert (
                each.image is None if each.problem else np.array_equal(each.image, self.frames[each.number])
            )
        return [each.number for each in records if each.problem], len(records)


@pytest.fixture(scope="module", params=KINDS, ids=" ".join)
def clip(request, tmp_path_factory):
    suffix, codec = request.param
    return Clip(record(tmp_path_factory.mktemp("clip") / f"a{suffix}", codec))


def test_a_sound_file_has_no_problem(clip):
    assert clip.checked(clip.data) == ([], COUNT)
    assert frame_count(clip.path) == (None if clip.is_stream else COUNT)


@pytest.mark.parametrize("packet", [20, 21, 22, 47])
def test_a_file_that_ends_early(clip, packet):
    start, size = clip.spans[packet]
    bad, count = clip.checked(clip.data[: start + size // 2])
    assert bad and bad[0] >= packet - 4
    assert count == COUNT or (clip.is_stream and bad[-1] == count - 1)  # a stream declares no length


def test_a_file_that_ends_between_frames(clip):
    bad, count = clip.checked(clip.data[: clip.spans[24][0] + 1])
    assert bad[0] >= 20 and (clip.is_stream or count == COUNT)


@pytest.mark.parametrize("packet", [16, 17, 18, 19])
def test_one_frame_is_wiped(clip, packet):
    bad, count = clip.zeroed(*clip.spans[packet])
    assert count == COUNT and bad and bad[0] >= 12 and bad[-1] < 28


def test_the_first_frame_is_wiped(clip):
    if not clip.is_stream:
        start, size = clip.spans[0]
        bad, count = clip.zeroed(start + size // 2, size // 2 + 60)
        assert count == COUNT and bad[0] == 0 and bad[-1] < 20


@pytest.mark.parametrize("packet", [10, 17])
def test_damage_across_several_frames_and_their_headers(clip, packet):
    (start, size), (end, _) = clip.spans[packet], clip.spans[packet + 3]
    bad, count = clip.zeroed(start + size // 2, end - start - size // 2)
    assert count == COUNT and len(bad) >= 3 and bad[-1] < 32


@pytest.mark.parametrize("codec", ["h264", "h264 B", "hevc", "mpeg4 B", "mjpeg"])
def test_damage_that_the_decoder_hides(tmp_path, codec):
    clip = Clip(record(tmp_path / "a.mov", codec))
    start, size = clip.spans[17]
    bad, count = clip.zeroed(start + size // 3, size // 3)
    assert count == COUNT and bad and bad[0] >= 13 and bad[-1] < 26


def test_only_the_frames_that_depend_on_a_bad_one_are_lost(tmp_path):
    clip = Clip(record(tmp_path / "a.mp4", "h264"))
    assert clip.zeroed(*clip.spans[19])[0] == [19, 20, 21, 22, 23]
    names, message = [], r"a\.mp4: 5 of 48 frames .*19: the frame is damaged; 20 to 23: the frame depends"
    with pytest.raises(InputError, match=message):
        for name, _, _ in read_frames(clip.path):
            names.append(int(name))
    assert names == [*range(19), *range(24, COUNT)]


def test_starting_later_gives_the_same_records(clip):
    clip.zeroed(*clip.spans[17])
    whole = list(all_frames(clip.path))
    for start in (19, 30, COUNT):
        for later, same in zip(all_frames(clip.path, start), whole[start:], strict=True):
            assert later._replace(image=None) == same._replace(image=None)
            assert np.array_equal(later.image, same.image)


def test_mutated_files_are_read_or_refused(clip):
    rng = random.Random(clip.path.name)
    for _ in range(int(os.environ.get("MUTATIONS", 8))):
        data = bytearray(clip.data)
        for _ in range(rng.randint(1, 20)):
            data[rng.randrange(rng.choice([1000, len(data)]))] = rng.randrange(256)
        clip.path.write_bytes(data)
        with contextlib.suppress(InputError):
            assert all((each.image is None) == bool(each.problem) for each in all_frames(clip.path))


def times_of(path):
    return [frame.time for frame in read_frames(path)]


@pytest.mark.parametrize("suffix, codec", KINDS)
def test_dropped_frames_and_a_variable_rate_are_no_damage(tmp_path, suffix, codec):
    ticks = np.array([*range(10), *range(14, 20), *range(23, 40, 2), *range(60, 66)])
    assert times_of(record(tmp_path / f"a{suffix}", codec, ticks.tolist())) == pytest.approx(ticks / RATE)


@pytest.mark.parametrize(
    "name, codec, options",
    [
        ("a.mkv", "h264 B", {"sound": 3}),
        ("a.mkv", "h264 B", {"rate": Fraction(120000, 1001)}),
        ("a.webm", "vp9", {"sound": 3, "live": "1"}),
        ("a.mp4", "h264 B", {"sound": 3, "movflags": "frag_keyframe+empty_moov"}),
        ("a.mp4", "h264 B", {"movflags": "0"}),
        ("a.ts", "h264 open", {"sound": 3}),
        ("a.flv", "h264 B", {"sound": 3}),
        ("a.mpg", "mpeg2 B", {}),
        ("a.h264", "h264 B", {}),
    ],
)
def test_other_sound_files(tmp_path, name, codec, options):
    assert len(times_of(record(tmp_path / name, codec, **options))) == COUNT


def test_an_edit_list_is_no_damage(tmp_path):
    data = bytearray(record(tmp_path / "a.mp4", "h264 open").read_bytes())
    at, scale = data.index(b"elst") + 12, struct.unpack_from(">I", data, data.index(b"mdhd") + 16)[0]
    _, start = struct.unpack_from(">II", data, at)
    struct.pack_into(
        ">II", data, at, 20 * 1000 // RATE, start + 11 * scale // RATE
    )  # 20 frames from the 12th
    (tmp_path / "a.mp4").write_bytes(data)
    assert times_of(tmp_path / "a.mp4") == pytest.approx(np.arange(20) / RATE)


@pytest.mark.parametrize("name", ["b.mkv", "b.mp4", "b.ts", "b.avi"])
def test_a_piece_cut_out_at_a_key_frame_is_no_damage(tmp_path, name):
    """Its first B-frames lean on a frame that is gone, and no player shows them."""
    with av.open(record(tmp_path / "a.ts", "mpeg2 B")) as source, av.open(tmp_path / name, "w") as piece:
        stream, packets = piece.add_stream_from_template(source.streams.video[0]), list(source.demux())[:-1]
        packets = packets[[at for at, packet in enumerate(packets) if packet.is_keyframe][2] :]
        stream.time_base, first = Fraction(1, RATE), packets[0].dts
        for packet in packets:
            packet.stream, packet.pts, packet.dts = stream, packet.pts - first, packet.dts - first
            piece.mux(packet)
    count = len(plainly_decoded(tmp_path / name))
    assert count < len(packets) and times_of(tmp_path / name) == pytest.approx(np.arange(count) / RATE)


def test_frames_dropped_at_the_end_of_an_avi_are_no_damage(tmp_path):
    path = record(tmp_path / "a.avi", "mjpeg", range(10))
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(b"strh") + 40, 13)  # the stream's length
    for at in (4, data.index(b"movi") - 4):
        struct.pack_into("<I", data, at, struct.unpack_from("<I", data, at)[0] + 3 * 8)
    path.write_bytes(data.replace(b"idx1", 3 * b"00dc\0\0\0\0" + b"idx1"))
    assert len(times_of(path)) == 10


@pytest.mark.parametrize(
    "codec, form", [("rawvideo", "gray"), ("ffv1", "gray"), ("h264", "yuv420p"), ("libvpx", "yuv420p")]
)
def test_black_frames_are_no_damage(tmp_path, codec, form):
    with av.open(tmp_path / "a.avi", "w") as container:
        stream = container.add_stream(codec, rate=RATE, width=640, height=480, pix_fmt=form)
        for _ in range(4):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((480, 640), "u1"), "gray")))
        container.mux(stream.encode())
    assert len(times_of(tmp_path / "a.avi")) == 4


def test_real_videos_are_sound(real_sets):
    videos = sorted(real_sets.glob("*/video.mp4"))
    if not videos:
        pytest.skip("the real sets hold no video")
    for video in videos:
        assert len(times_of(video)) == frame_count(video)
