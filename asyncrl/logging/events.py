"""TensorBoard's event files.

Its own writer checksums in pure Python, at 134 ms per MB, and reports a full disk from a
thread that nobody hears. The framing is two checksummed fields, so we do it ourselves.
"""

import itertools
import re
import struct
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.metadata import PLUGIN_NAME as HPARAMS

from asyncrl.files import PathLike

_PREFIX = "events.out.tfevents"


def new_run_folder(root: PathLike, name: str) -> Path:
    """Claim `<root>/<name>_<n>`, even against other processes."""
    try:
        Path(root).mkdir(parents=True, exist_ok=True)
        matches = (re.fullmatch(rf"{re.escape(name)}_(\d+)", p.name) for p in Path(root).iterdir())
        for number in itertools.count(max((int(m[1]) for m in matches if m), default=0) + 1):
            try:
                (folder := Path(root, f"{name}_{number}")).mkdir(parents=True)
                break
            except FileExistsError:
                continue
    except OSError as error:
        raise _cannot_log(root, error) from error
    return folder


class EventFile:
    """Each write goes straight to the file, so nothing waits in a buffer to be lost."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path: Path | None = None

    def write(
        self, step: int, values: Iterable[Summary.Value], wall_time: float | None = None
    ) -> None:
        now = wall_time or time.time()
        values = list(values)
        path, self._path = self._path, None  # nothing after a torn record could be read
        try:
            if path is None:
                path = self._begin(step, values, now)
            else:
                _append(path, Event(wall_time=now, step=step, summary=Summary(value=values)))
        except OSError as error:
            raise _cannot_log(self.folder, error) from error
        self._path = path

    def _begin(self, step: int, values: list[Summary.Value], now: float) -> Path:
        """Start a file, which replaces what an earlier, longer run logged after `step`."""
        version, nanoseconds = Event(wall_time=now, file_version="brain.Event:2"), time.time_ns()
        earlier, settings = read_events(self.folder), [v for v in values if _is_hparams(v)]
        # START drops `step` itself too, so we repeat what was there, such as an evaluation.
        repeated = {v.tag: v for e in earlier if e.step == step for v in e.summary.value}
        summary = Summary(value=(repeated | {value.tag: value for value in values}).values())
        if earlier and settings:
            # TensorBoard keeps the first hparams that it reads, and reads files in order of name.
            first = self.folder / f"{_PREFIX}.0.{10**19 - nanoseconds:019d}.asyncrl"
            _append(first, version, Event(wall_time=now, summary=Summary(value=settings)))
        path = self.folder / f"{_PREFIX}.{nanoseconds // 10**9}.{nanoseconds % 10**9:09d}.asyncrl"
        start = Event(wall_time=now, step=step, session_log=SessionLog(status=SessionLog.START))
        _append(path, version, start, Event(wall_time=now, step=step, summary=summary))
        return path


def read_events(folder: PathLike) -> list[Event]:
    """A run's events, without those that a resumed run has replaced."""
    events: list[Event] = []
    for path in sorted(Path(folder).glob(f"{_PREFIX}.*")):
        for event in map(Event.FromString, _records(path.read_bytes())):
            if event.session_log.status == SessionLog.START:
                events = [earlier for earlier in events if earlier.step < event.step]
            events.append(event)
    return events


def _is_hparams(value: Summary.Value) -> bool:
    return value.metadata.plugin_data.plugin_name == HPARAMS


def _append(path: Path, *events: Event) -> None:
    with path.open("ab") as file:
        file.write(b"".join(_record(event.SerializeToString()) for event in events))


def _records(contents: bytes) -> Iterator[bytes]:
    """Up to the first that is torn."""
    position = 0
    while position + 12 <= len(contents):
        (length,) = struct.unpack_from("<Q", contents, position)
        record = _record(data := contents[position + 12 : position + 12 + length])
        if not contents.startswith(record, position):
            return
        yield data
        position += len(record)


def _cannot_log(folder: PathLike, error: OSError) -> OSError:
    return OSError(error.errno, f"could not log to {folder}: {error.strerror}")


def _record(data: bytes) -> bytes:
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
