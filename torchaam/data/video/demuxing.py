"""A file's video packets, and what each kind of container tells of packets that are not there.

FFmpeg passes over what it cannot parse, and stops quietly where a file ends. A gap in time proves nothing,
since sound files have them too, so each container is asked for its own evidence.
"""

import os
import re
from collections.abc import Iterator
from itertools import islice, pairwise
from types import MappingProxyType
from typing import Any

from torchaam.data.video.pyav import import_av, stream_rate


class Demuxer:
    """For containers that declare at most a duration."""

    loses_packets = True  # with no index to read by, damage may swallow the packets around it
    origin: float | None = None  # the first frame's time, if that frame is lost

    def __init__(self, stream: Any) -> None:
        self.stream, self.container = stream, stream.container
        # The others have at most times of decoding, and FFmpeg's guesses at the rest come out of order.
        is_bare = self.container.format.flags & import_av().format.Flags.no_timestamps.value
        self.has_display_times = not is_bare and self.container.format.name not in ("avi", "asf")
        self.is_cut = False  # known once `packets` has ended
        self._size = os.path.getsize(self.container.name)
        self._count, self._last = 0, None  # of video packets
        self._end_time = 0.0  # of the packets so far, over all streams

    def packets(self) -> Iterator[tuple[Any, bool]]:
        """Each video packet, and whether some were lost just before it."""
        is_lost, has_failed = False, False
        try:
            for packet in self.container.demux():
                if not packet.size and packet.dts is None:  # PyAV's sign to flush the decoder
                    continue
                is_lost |= self._follows_loss(packet)
                if (time := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = time + (packet.duration or 0)
                    self._end_time = max(self._end_time, end * float(packet.time_base))
                if packet.stream_index == self.stream.index:
                    self._count, self._last = self._count + 1, packet
                    yield packet, is_lost
                    is_lost = False
        except import_av().FFmpegError:
            has_failed = True
        except IndexError:  # PyAV's, at the very end, if a stream appeared after the file's start
            pass
        self.is_cut = self._ends_early(has_failed)

    def declared_count(self) -> int | None:
        duration = self._duration()
        return self.stream.frames or (round(duration * stream_rate(self.stream)) if duration else None)

    def missing_count(self, time: float, step: float, filled: int) -> int:
        """How many frames a cut file lacks after the one at `time`. `filled` were put in before it."""
        return max(1, round((self._duration() - time) / step) - 1)

    def _follows_loss(self, packet: Any) -> bool:
        return False

    def _ends_early(self, has_failed: bool) -> bool:
        # The others' durations are FFmpeg's estimates. Sound files of these are off by a few frames.
        is_declared = self.container.format.name in ("flv", "asf", "mxf", "ivf")
        return has_failed or (is_declared and self._end_time < self._duration() - 0.5)

    def _duration(self) -> float:
        return (self.container.duration or 0) / 1e6

    def _read(self, start: int, count: int) -> bytes:
        with open(self.container.name, "rb") as file:
            file.seek(start)
            return file.read(count)


class _Avi(Demuxer):
    """Time is the count of chunks. A frame that the recorder dropped is an empty chunk, with no packet."""

    loses_packets = False

    def declared_count(self) -> int | None:
        return round(self._chunks() * self.stream.time_base * stream_rate(self.stream)) or None

    def missing_count(self, time: float, step: float, filled: int) -> int:
        return round(self._missing_chunks() * self.stream.time_base / step)

    def _ends_early(self, has_failed: bool) -> bool:
        return self._missing_chunks() > 0

    def _chunks(self) -> int:
        return 0 if self.stream.frames == 2**30 else self.stream.frames  # FFmpeg writes that to a pipe

    def _missing_chunks(self) -> int:
        last = self._last
        if last is None or last.dts is None or last.pos is None:
            return 0
        rest = self._read(last.pos + last.size, 2**20)
        empty = len(re.findall(rb"%02dd[bc]\0\0\0\0" % self.stream.index, rest))
        return self._chunks() - (last.dts + 1) - empty


class _Mp4(Demuxer):
    """Also MOV. The index lists every packet, and marks those that an edit list leaves out."""

    loses_packets = False

    def missing_count(self, time: float, step: float, filled: int) -> int:
        return self._shown_from(self._count) - filled

    def _ends_early(self, has_failed: bool) -> bool:
        return self._shown_from(self._count) > 0

    def _shown_from(self, start: int) -> int:
        entries = islice(self.stream.index_entries, start, None)
        return sum(entry.size > 0 and not entry.is_discard for entry in entries)


class _Matroska(Demuxer):
    """Also WebM. After damage FFmpeg goes on at the next cluster, leaving bytes that no packet covers."""

    origin = 0.0
    _OVERHEAD = 48  # bytes between packets: a cluster's and a block's headers come to 40 at most
    # The IDs of elements, from RFC 9559.
    _SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
    _AFTER_CLUSTERS = re.compile(rb"\x1c\x53\xbb\x6b|\x12\x54\xc3\x67|\x11\x4d\x9b\x74|\x10\x43\xa7\x70")

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._start = self._read(0, 2**16)
        first = re.search(
            rb"(?<!\x53\xab\x84)" + self._CLUSTER, self._start
        )  # not its entry in the seek head
        self._position = first.start() if first else None  # where the last packet ended

    def missing_count(self, time: float, step: float, filled: int) -> int:
        return round((self._duration() - time) / step) - 1 if self._duration() else 1

    def _follows_loss(self, packet: Any) -> bool:
        if packet.pos is None:
            return False
        before = packet.pos if self._position is None else self._position
        self._position = max(before, packet.pos) + packet.size
        if packet.has_sidedata("matroska_block_additional"):  # such as alpha
            self._position += packet.get_sidedata("matroska_block_additional").data_size
        if packet.pos - before <= self._OVERHEAD:
            return False
        return not self._AFTER_CLUSTERS.search(self._read(before, self._OVERHEAD))

    def _ends_early(self, has_failed: bool) -> bool:
        rest = self._read(self._position or self._size, 2 * self._OVERHEAD)
        if self._AFTER_CLUSTERS.search(rest[: self._OVERHEAD]):
            return False
        return len(rest) > self._OVERHEAD or self._size < self._declared_size()

    def _declared_size(self) -> int:
        """0 if the file was written as a stream. The size's first set bit tells its length."""
        at = self._start.find(self._SEGMENT) + 4
        length = 9 - self._start[at].bit_length()
        unknown = 2 ** (7 * length) - 1
        size = int.from_bytes(self._start[at : at + length]) & unknown
        return 0 if size == unknown else at + length + size

    def _duration(self) -> float:
        """The video's own, where a tag gives it: the sound may last longer."""
        if match := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", self.stream.metadata.get("DURATION", "")):
            return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3])
        return super()._duration()


class _TransportStream(Demuxer):
    """It declares no length. Its pieces are numbered, and FFmpeg marks a packet where one is lacking."""

    # A piece's size, and where its header starts: plain, after a time code, and with error correction.
    _PIECES = MappingProxyType({188: 0, 192: 4, 204: 0})

    def declared_count(self) -> int | None:
        return None

    def missing_count(self, time: float, step: float, filled: int) -> int:
        return 1

    def _follows_loss(self, packet: Any) -> bool:
        last = self._last
        if packet.stream_index != self.stream.index or last is None:
            return False
        if last.is_corrupt:  # the mark may come a packet early, since the parser holds each until the next
            return True
        if None in (last.dts, last.pos, packet.dts, packet.pos) or packet.pos <= last.pos:
            return False
        is_late = (packet.dts - last.dts) * packet.time_base * stream_rate(self.stream) > 1.5
        return is_late and not self._is_whole(self._read(last.pos, packet.pos - last.pos + 8))

    def _is_whole(self, data: bytes) -> bool:
        """Whether no piece of the video is lacking. FFmpeg does not mark a loss between two packets."""
        for size, start in self._PIECES.items():
            headers = [data[at : at + 4] for at in range(start, len(data) - 3, size)]
            if all(header[0] == 0x47 for header in headers):  # the layout is that of ISO 13818-1, 2.4.3.2
                own = [each for each in headers if int.from_bytes(each[1:3]) & 0x1FFF == self.stream.id]
                return all((after[3] - before[3]) % 16 <= 1 for before, after in pairwise(own))
        return False

    def _ends_early(self, has_failed: bool) -> bool:
        return has_failed or all(self._size % piece for piece in self._PIECES)


def demuxer_of(stream: Any) -> Demuxer:
    kinds = {"avi": _Avi, "mov": _Mp4, "matroska": _Matroska, "mpegts": _TransportStream}
    return kinds.get(stream.container.format.name.split(",")[0], Demuxer)(stream)
