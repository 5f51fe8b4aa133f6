"""Machine code on disk, in the user's cache folder.

Numba's own cache writes beside the source, where an uninstall leaves it behind, and it trusts
whatever it finds. Here a file is named by a fingerprint and begins with a checksum, so one that is
empty, damaged or half-written by another process is compiled again.
"""

import contextlib
import hashlib
import itertools
import pickle
import secrets
import sys
from pathlib import Path

import numba
import platformdirs
from numba.core.bytecode import FunctionIdentity
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.serialize import dumps

MOST_BYTES = 2**29
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = hashlib.sha256().digest_size

# A symbol is a function's name and a serial number. If each process counted from 1, two files
# could give one symbol to two functions, and whichever was loaded first would run for both.
FunctionIdentity._unique_ids = itertools.count(secrets.randbits(48))


def folder() -> Path:
    chosen = numba.config.CACHE_DIR
    return Path(chosen, "asyncrl") if chosen else platformdirs.user_cache_path("asyncrl")


def load(name: str) -> CompileResult | None:
    path, context = _path(name), cpu_target.target_context
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    payload = stored[_CHECKSUM_BYTES:]
    if hashlib.sha256(payload).digest() != stored[:_CHECKSUM_BYTES]:
        return None
    with contextlib.suppress(OSError):
        path.touch()  # the files that go first are those unused for longest
    context.refresh()
    try:
        return CompileResult._rebuild(context, *pickle.loads(payload))
    except ImportError, AttributeError:  # it names something that has moved since
        return None


def save(name: str, result: CompileResult) -> None:
    if result.library.has_dynamic_globals or result.lifted:  # addresses in this process
        return
    path, payload = _path(name), dumps(result._reduce())
    with contextlib.suppress(OSError):  # a full disk loses the cache, not the compiled code
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(payload).digest() + payload)
        _trim(path.parent)


def _path(name: str) -> Path:
    """Machines that share a home folder may differ in their processors."""
    machine = repr((cpu_target.target_context.codegen().magic_tuple(), sys.version)).encode()
    return folder() / f"{name}_{hashlib.sha256(machine).hexdigest()[:8]}{_SUFFIX}"


def _trim(cache: Path) -> None:
    files = [(path.stat(), path) for path in cache.glob(f"*{_SUFFIX}")]
    kept = 0
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
        kept += status.st_size
        if kept > MOST_BYTES:
            path.unlink(missing_ok=True)
