import gc
import multiprocessing
import os

os.environ["NUMBA_BOUNDSCHECK"] = "1"  # an index out of range fails a test instead of going unseen
os.environ["MPLBACKEND"] = "Agg"
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
from hypothesis import HealthCheck, settings

# Or each worker of a vector environment would spend seconds on its imports.
multiprocessing.set_forkserver_preload(["asyncrl", "hypothesis", "pytest", "stable_baselines3"])
gc.set_threshold(100_000)  # compiling makes many objects, and PyTorch many to look through
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `asyncrl …` in an empty folder, and returns its status, stdout and stderr."""
    from asyncrl.cli import main

    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        return (
            stop.value.code,
            out,
            "".join(x for x in err.splitlines(True) if "compiling" not in x),
        )

    return run
