"""Arrays and a JSON header in one `.npz`. Nothing is ever pickled."""

import contextlib
import json
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from asyncrl import validation
from asyncrl.aliases import Arrays
from asyncrl.files.atomic import PathLike, replace_atomically

FORMAT_VERSION = 2
_HEADER = "asyncrl_header"
_BEST_DEFLATE_RATIO = 1032
_UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def write(path: PathLike, kind: str, header: dict[str, Any], arrays: Arrays) -> Path:
    """Write to `path`, with `.npz` added if it has no suffix, and return where."""
    text = json.dumps({"kind": kind, "version": FORMAT_VERSION, **header})
    contents: dict[str, Any] = {_HEADER: np.frombuffer(text.encode(), np.uint8), **arrays}
    with replace_atomically(with_suffix(path)) as file:
        np.savez(file, **contents)
    return with_suffix(path)


def with_suffix(path: PathLike) -> Path:
    return Path(path) if Path(path).suffix else Path(path).with_suffix(".npz")


def read(path: PathLike, kind: str, *, plain: bool = False) -> tuple[dict[str, Any], Arrays]:
    """What `write` stored. With `plain`, a file from `np.savez` passes, with an empty header."""
    with _locate(Path(path)).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                arrays = _read_arrays(archive, file.seek(0, 2))
            header = dict(json.loads(arrays.pop(_HEADER).tobytes())) if _HEADER in arrays else {}
        except _UNREADABLE as error:
            raise ValueError(f"{path} is damaged, or is not an asyncrl {kind}: {error}") from None
    if not header and plain:
        return header, arrays
    if header.get("kind") != kind:
        found = f"a {header['kind']}" if "kind" in header else "something else"
        raise ValueError(f"{path} is not an asyncrl {kind}: it holds {found}")
    if header.get("version") not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"{path} has format version {header.get('version')}, and this asyncrl reads up to "
            f"{FORMAT_VERSION}: it needs a newer asyncrl"
        )
    return header, arrays


@contextlib.contextmanager
def blame(path: PathLike) -> Iterator[None]:
    """Report faults in a file's contents under its name."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it lacks {error}") from None
    except (AssertionError, AttributeError, IndexError, TypeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _locate(path: Path) -> Path:
    # Stable-Baselines3 scripts add or drop ".zip" between saving and loading.
    stem = path.with_suffix("") if path.suffix == ".zip" else path
    candidates = (with_suffix(path), path, with_suffix(stem), Path(f"{path}.zip"))
    return next((candidate for candidate in candidates if candidate.is_file()), path)


def _read_arrays(archive: zipfile.ZipFile, file_size: int) -> Arrays:
    members = archive.infolist()
    declared = sum(member.file_size for member in members)
    if declared > file_size * _BEST_DEFLATE_RATIO:
        raise ValueError(f"it declares {declared:,} bytes, more than a file of its size can hold")
    validation.fits_in_memory("its arrays", declared)
    return {each.filename.removesuffix(".npy"): _read_array(archive, each) for each in members}


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    npy = np.lib.format
    with archive.open(member) as stream:
        short_header = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if short_header else npy.read_array_header_2_0
        shape, _, dtype = read_header(stream)
        if dtype.hasobject:
            raise ValueError(f"{member.filename} is pickled, and loading it could run code")
        if math.prod(shape) * max(dtype.itemsize, 1) != member.file_size - stream.tell():
            raise ValueError(f"{member.filename} declares shape {shape}, which it does not hold")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
