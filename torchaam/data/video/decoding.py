"""From packets to frames in the order of display, each either sound or with the reason why not.

A decoder hides damage: it patches up a bad frame, and predicts the next ones from the patch. So damage is
followed through the group of pictures, from the bad packet to the next key frame.
"""

import math
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from torchaam.data.video.bitstream import CHECKED, ZEROS, has_zeroed_stretch
from torchaam.data.video.demuxing import Demuxer
from torchaam.data.video.pyav import import_av

_DAMAGED, _DEPENDS = "the frame is damaged", "the frame depends on a damaged or missing one"
# These mark a frame that they have patched. The others must be told to stop at an error; these would then
# also stop at harmless faults in a camera's metadata.
_MARKS_FRAMES = ("h264", "mpeg2video", "mpeg4")
_UNCODED = 8  # bytes; an MPEG-4 packet so small only says "as before", and gives no frame
_LONGEST_WAIT = 64  # packets; twice the 16 frames of two fields that H.264 may hold back


class Picture(NamedTuple):
    time: float | None  # seconds, as the container has it
    frame: Any  # an av.VideoFrame, or None if there is a problem
    problem: str
    near_loss: bool  # packets are missing nearby, so a gap in time before this one stands for frames


@dataclass
class _Group:
    """The packets from one key frame to the next."""

    key: "_Slot | None" = None
    previous: "_Group | None" = None
    damaged_from: float = math.inf  # the serial number of the first packet that cannot be trusted


@dataclass
class _Slot:
    """A packet, and what became of it."""

    serial: int  # in the order of decoding
    time: float | None
    group: _Group
    is_shown: bool  # false if an edit list leaves it out
    is_reference: bool  # true unless the container says that no frame depends on it
    may_be_silent: bool  # it may give no frame and yet be sound
    frame: Any = None
    problem: str = ""
    settled_by: int | None = None  # once placed: the last packet that may yet change its verdict


class Decoder:
    def __init__(self, demuxer: Demuxer) -> None:
        self._demuxer, self._codec = demuxer, demuxer.stream.codec_context
        checks = "crccheck" if self._codec.name in _MARKS_FRAMES else "crccheck+explode"
        self._codec.options = {"err_detect": checks}
        if self._codec.name == "h264":  # with a thread per slice, it stops checking that a frame is whole
            self._codec.thread_count = 1
        self._is_timed = demuxer.has_display_times
        self._tick = float(demuxer.stream.time_base)
        self._group = _Group()
        self._waiting: dict[int, _Slot] = {}  # by serial number: sent to the decoder, and not yet placed
        self._placed: deque[_Slot] = deque()
        self._ticks: deque[float | None] = deque()  # decoding times, for containers that have no others
        self._count, self._latest = 0, -math.inf  # of packets; the time of the last frame placed
        self._loss: int | None = None  # the serial number of the packet after the last loss
        self._first_predicted = math.inf  # the first packet to give a frame that is no key frame
        self._is_interlaced = False
        self._ends_in_zeros: _Slot | None = None  # the last packet, if it does

    def pictures(self) -> Iterator[Picture]:
        delay = self._codec.reorder_depth  # frame i is shown when packet i + delay is decoded
        for packet, follows_loss in self._demuxer.packets():
            slot = self._admit(packet, follows_loss)
            if not self._is_timed and slot.serial >= delay:
                self._ticks.append(None if packet.dts is None else packet.dts * self._tick)
            packet.pts = slot.serial  # the decoder hands this on to the frame, which tells whose it is
            self._decode(packet, slot)
            if self._codec.name in CHECKED:
                self._inspect(bytes(packet), slot, follows_loss)
            yield from self._release()
        if self._demuxer.is_cut:
            self._loss = self._count
            self._blame_zeroed_end()
            self._doubt_order(self._waiting.values())
        self._decode(None, None)
        self._give_up(list(self._waiting.values()))
        self._count = sys.maxsize  # no packet is left to wait for
        yield from self._release()

    def _admit(self, packet: Any, follows_loss: bool) -> _Slot:
        serial, self._count = self._count, self._count + 1
        if follows_loss:
            self._loss = serial
            self._group.damaged_from = min(self._group.damaged_from, serial)
        time = packet.pts * self._tick if self._is_timed and packet.pts is not None else None
        name = self._codec.name
        may_be_silent = name in ("vp8", "vp9") or (name == "mpeg4" and packet.size <= _UNCODED)
        slot = _Slot(
            serial, time, self._group, not packet.is_discard, not packet.is_disposable, may_be_silent
        )
        if packet.is_keyframe or self._codec.codec.intra_only:
            self._group.previous = None  # so that old groups are freed
            slot.group = self._group = _Group(slot, self._group)
        self._waiting[serial] = slot
        if packet.is_corrupt:
            self._condemn(slot)
        return slot

    def _decode(self, packet: Any, slot: _Slot | None) -> None:
        try:
            frames = self._codec.decode(packet)
        except import_av().FFmpegError:
            frames = []
            if slot is not None:
                self._condemn(slot)
                self._doubt_order(self._waiting.values())
        for frame in frames:
            self._receive(frame)

    def _inspect(self, data: bytes, slot: _Slot, follows_loss: bool) -> None:
        if has_zeroed_stretch(data, self._codec.name) or data.startswith(ZEROS):
            self._condemn(slot)
        if follows_loss or data.startswith(ZEROS):
            self._blame_zeroed_end()
        self._ends_in_zeros = slot if data.endswith(ZEROS) else None

    def _blame_zeroed_end(self) -> None:
        """Zeros at the last packet's end were no padding, if the damage goes on after it."""
        if self._ends_in_zeros is not None:
            self._condemn(self._ends_in_zeros)

    def _receive(self, frame: Any) -> None:
        slot = self._waiting.get(frame.pts) if frame.pts is not None else self._oldest()
        if slot is None:  # it was given up, and has its row
            return
        slot.frame, self._is_interlaced = frame, frame.interlaced_frame
        if slot is not slot.group.key:
            self._first_predicted = min(self._first_predicted, slot.serial)
        if frame.is_corrupt:
            self._condemn(slot)
        self._give_up([other for other in self._waiting.values() if self._is_passed(other, slot)])
        self._place(slot)

    def _is_passed(self, other: _Slot, slot: _Slot) -> bool:
        """Whether the frame of `other` should have come out before that of `slot`."""
        if other is slot or other.serial < slot.serial - _LONGEST_WAIT:
            return other is not slot
        if other.time is not None and slot.time is not None:
            # The second test keeps apart two recordings in one file, whose times start again.
            return other.time < slot.time and (other.serial < slot.serial or other.time > self._latest)
        if other.serial > slot.serial:
            return False
        # Without times, a frame may wait for its B-frames, but not past a key frame.
        return other.may_be_silent or not self._codec.has_b_frames or slot is slot.group.key

    def _give_up(self, slots: list[_Slot]) -> None:
        """These will give no frame."""
        for slot in sorted(slots, key=lambda slot: (slot.time is None, slot.time, slot.serial)):
            if self._is_opening(slot):
                del self._waiting[slot.serial]
                continue
            is_explained = slot.problem or self._group_of(slot).damaged_from <= slot.serial
            if not is_explained and (slot.may_be_silent or self._is_interlaced or not slot.is_shown):
                slot.is_shown = False  # when interlaced, a packet may be a frame's second field
            elif not is_explained:
                self._condemn(slot)
                self._doubt_order(other for other in self._placed if (other.settled_by or 0) >= slot.serial)
            self._place(slot)

    def _is_opening(self, slot: _Slot) -> bool:
        """A piece of a longer video may open with B-frames that lean on what is gone. They are not shown."""
        key = slot.group.key
        if key is None or key is slot or key.serial > 0 or key.problem:
            return False
        if slot.time is not None and key.time is not None:
            return slot.time < key.time
        return not slot.problem and self._codec.has_b_frames and slot.serial < self._first_predicted

    def _group_of(self, slot: _Slot) -> _Group:
        """A frame that is decoded after its key frame but shown before it also leans on the group before."""
        key, previous = slot.group.key, slot.group.previous
        if key is None or key is slot or previous is None:
            return slot.group
        if slot.time is not None and key.time is not None:
            is_leading = slot.time < key.time
        else:
            is_leading = slot.frame is not None and key.settled_by is None
        return previous if is_leading else slot.group

    def _condemn(self, slot: _Slot) -> None:
        group = self._group_of(slot)
        slot.problem = _DEPENDS if group.damaged_from < slot.serial else _DAMAGED
        if slot.is_reference:
            group.damaged_from = min(group.damaged_from, slot.serial)
        if self._demuxer.loses_packets:
            self._loss = self._count - 1

    def _doubt_order(self, slots: Iterable[_Slot]) -> None:
        """Without times, a frame that is held back may belong before or after one that never comes."""
        if not self._is_timed and self._codec.has_b_frames:
            for slot in slots:
                slot.problem = slot.problem or "the frame's time is unknown, since a neighbour is missing"

    def _place(self, slot: _Slot) -> None:
        if self._group_of(slot).damaged_from <= slot.serial:
            slot.problem = slot.problem or _DEPENDS
        del self._waiting[slot.serial]
        slot.settled_by = slot.serial + 1 if self._is_timed else max(slot.serial + 1, self._count - 1)
        self._latest = self._latest if slot.time is None else slot.time
        self._placed.append(slot)

    def _release(self) -> Iterator[Picture]:
        """A B-frame comes out before the frame that it leans on, so it waits for that one's verdict."""
        unsettled = next(iter(self._waiting), self._count)
        while self._placed and (self._placed[0].settled_by or 0) < unsettled:
            slot = self._placed.popleft()
            if not self._is_timed:
                slot.time = self._ticks.popleft() if self._ticks else None
            is_spoilt = slot.group.damaged_from <= slot.serial or slot.frame is None
            problem = slot.problem or (_DEPENDS if is_spoilt else "")
            frame, slot.frame = None if problem else slot.frame, None
            if slot.is_shown:
                yield Picture(slot.time, frame, problem, self._loss is not None)
            if (
                self._loss is not None
                and slot.serial >= self._loss
                and slot is slot.group.key
                and not problem
            ):
                self._loss = None

    def _oldest(self) -> _Slot | None:
        return next(iter(self._waiting.values()), None)
