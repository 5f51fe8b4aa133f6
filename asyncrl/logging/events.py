"""TensorBoard's event files.

Its own writer checksums in pure Python, at 134 ms per MB, and reports a full disk from a
thread that nobody hears. The framing is two checksummed fields, so we write it directly.
"""

import itertools
import re
import struct
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary

from asyncrl.files import PathLike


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

    def write(self, step: int, values: Iterable[Any], wall_time: float | None = None) -> None:
        now = wall_time or time.time()
        events = [Event(wall_time=now, step=step, summary=Summary(value=values))]
        path, self._path = self._path, None  # nothing after a torn record could be read
        if path is None:
            seconds, nanoseconds = divmod(time.time_ns(), 10**9)
            path = self.folder / f"events.out.tfevents.{seconds}.{nanoseconds:09d}.asyncrl"
            # START drops what an earlier, longer run logged from this step on.
            start = Event(wall_time=now, step=step, session_log=SessionLog(status=SessionLog.START))
            events[:0] = [Event(wall_time=now, file_version="brain.Event:2"), start]
        try:
            with path.open("ab") as file:
                file.write(b"".join(_record(event.SerializeToString()) for event in events))
        except OSError as error:
            raise _cannot_log(self.folder, error) from error
        self._path = path


def _cannot_log(folder: PathLike, error: OSError) -> OSError:
    return OSError(error.errno, f"could not log to {folder}: {error.strerror}")


def _record(data: bytes) -> bytes:
    length = struct.pack("<Q", len(data))
    return length + _checksum(length) + data + _checksum(data)


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
