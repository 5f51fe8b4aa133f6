"""Where compiled code is kept, and what happens when it is damaged."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import asyncrl
from asyncrl.jit import Kernel, cache

ROOT = Path(__file__).parents[1]


def double(x):
    return 2 * x


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    return tmp_path / "asyncrl"


def compilations(argument):
    with numba.core.event.install_recorder("numba:compile") as recorder:
        assert Kernel(double)(argument) == 2 * argument
    return len(recorder.buffer) // 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:999] + bytes([data[999] ^ 1]) + data[1000:],
    ],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_file_is_compiled_again_and_mended(folder, damage):
    assert (compilations(3), compilations(3)) == (1, 0)
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert (compilations(3), compilations(3)) == (1, 0)


def test_a_full_cache_drops_what_was_unused_for_longest(folder, monkeypatch):
    compilations(1), compilations(1.0)
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    monkeypatch.setattr(cache, "MOST_BYTES", 1.3 * sum(p.stat().st_size for p in folder.iterdir()))
    assert [compilations(x) for x in (1, True, 1, True, 1.0)] == [0, 1, 0, 0, 1]


def test_a_run_writes_only_to_the_users_cache_even_with_the_jit_disabled(tmp_path):
    def installed():
        return set(Path(asyncrl.__file__).parent.rglob("*.nb[ic]"))

    before = installed()
    variables = {"XDG_CACHE_HOME": str(tmp_path), "NUMBA_CACHE_DIR": "", "NUMBA_DISABLE_JIT": "1"}
    code = "import asyncrl; print(asyncrl.QLearning('FrozenLake-v1').learn(10).num_timesteps)"
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.stdout == "10\n", done.stderr
    assert any((tmp_path / "asyncrl").iterdir())
    assert installed() == before


def test_ci_trains_before_it_tests():
    readme, script = ((ROOT / name).read_text("utf-8") for name in ("README.md", ".ci/run"))
    train, test = re.findall(r"^python3 -m venv .*", readme, re.MULTILINE)
    assert script.index(train) < script.index(test)
