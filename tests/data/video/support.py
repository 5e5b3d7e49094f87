from fractions import Fraction

import numpy as np
import pytest

av = pytest.importorskip("av")
COUNT, RATE = 48, 25
_X264 = {"x264-params": "keyint=8:scenecut=0:bframes=0"}
_X264_B = {"x264-params": "keyint=8:scenecut=0:bframes=3:b-adapt=0"}
CODECS = {
    "mjpeg": ("mjpeg", {}),
    "h264": ("h264", _X264),
    "h264 B": ("h264", _X264_B),
    "h264 open": ("h264", {"x264-params": _X264_B["x264-params"] + ":open-gop=1"}),
    "hevc": ("hevc", {"x265-params": "keyint=8:scenecut=0:log-level=none:pools=none"}),
    "mpeg4 B": ("mpeg4", {"g": "8", "bf": "2"}),
    "mpeg2 B": ("mpeg2video", {"g": "8", "bf": "2"}),
    "vp8": ("libvpx", {"g": "8"}),
    "vp9": ("libvpx-vp9", {"g": "8", "cpu-used": "8"}),
}


def scene(index):
    """A drifting texture with fresh noise, so that packets are sizeable and no two frames alike."""
    y, x = np.indices((64, 80))
    grey = 128 + 70 * np.sin((x + 2 * index) / 5) * np.cos(y / 7)
    grey += np.random.default_rng(index).normal(0, 12, grey.shape)
    return np.dstack([grey.clip(0, 255).astype(np.uint8)] * 3)


def record(path, codec, ticks=range(COUNT), sound=0, rate=RATE, **options):
    """A frame at each of `ticks`, and `sound` seconds of silence. An MP4's index is put first."""
    if path.suffix in (".mp4", ".mov"):
        options.setdefault("movflags", "faststart")
    if path.suffix in (".mkv", ".webm"):
        options.setdefault("cluster_time_limit", "300")
    name, settings = CODECS[codec]
    with av.open(path, "w", options=options) as container:
        video = container.add_stream(name, rate=rate, width=80, height=64, options=settings)
        video.codec_context.pix_fmt, video.codec_context.thread_count = (
            "yuvj420p" if name == "mjpeg" else "yuv420p",
            1,
        )
        if sound:
            audio = container.add_stream("libopus" if path.suffix == ".webm" else "aac", 48000, layout="mono")
            samples = av.AudioFrame.from_ndarray(np.zeros((1, int(48000 * sound)), "f4"), "fltp", "mono")
            samples.sample_rate, samples.pts = 48000, 0
            container.mux(audio.encode(samples) + audio.encode())
        for index, tick in enumerate(ticks):
            frame = av.VideoFrame.from_ndarray(scene(index), "rgb24")
            frame.pts, frame.time_base = tick, 1 / Fraction(rate)
            container.mux(video.encode(frame))
        container.mux(video.encode())
    return path


def plainly_decoded(path):
    with av.open(path) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def packet_spans(path):
    """Where each video packet starts in the file, and its size."""
    with av.open(path) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]
