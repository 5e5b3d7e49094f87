"""Reading frames from a video, a stack or a folder, and writing a video."""

from torchaam.data.video.encoding import video_encoder
from torchaam.data.video.frames import (
    Frame,
    FrameRecord,
    all_frames,
    decoded_frames,
    frame_count,
    frame_files,
    frame_rate,
    read_frames,
)
from torchaam.data.video.pyav import USUAL_RATE

__all__ = [
    "USUAL_RATE",
    "Frame",
    "FrameRecord",
    "all_frames",
    "decoded_frames",
    "frame_count",
    "frame_files",
    "frame_rate",
    "read_frames",
    "video_encoder",
]
