"""A user's rule that cannot be compiled is reported by its own line, and briefly."""

import importlib
import itertools
from typing import NamedTuple

import numpy as np
import pytest

from asyncrl.jit import Kernel, compiled, inline

RULE = """from typing import NamedTuple
import numpy as np
from asyncrl.jit import compiled, inline
def plain(a): return a
@inline
def helper(x): return x.nope
@compiled
class Rule(NamedTuple):
    rate: float
    def update({}):
        {}
"""
_numbers = itertools.count()


class Visit(NamedTuple):
    here: np.void
    reward: float


@inline
def frame(rule, table):
    return abs(rule.update(Visit(table[0], 1.0)))


def drive(rule, table):
    return frame(rule, table)


frame.__module__ = drive.__module__ = "asyncrl.jit"  # they stand for the package's own loops


@pytest.mark.parametrize(
    ("parameters", "body", "line", "cause"),
    [
        ("self, x", "x.here.Q[0] += 1", 10, "add a `return`"),
        ("self, x", "if x.reward: return 1.0", 10, "without a `return`"),
        ("self, x", "return 1.0, 2.0", 10, "several values"),
        ("self, x, y", "return 1.0", 10, "missing a required argument: 'y'"),
        ("self, x", "return x.rewrd", 11, "no 'rewrd'; it has here, reward"),
        ("self, x", "return x.here.q[0]", 11, "no 'q'; it has Q"),
        ("self, x", "return np.max(x.here.Q)", 11, "NumPy's max"),
        ("self, x", "return np.zeros(3)[0]", 11, "makes an array"),
        ("self, x", "return (2 * x.here.Q)[0]", 11, "makes an array"),
        ("self, x", "return x.here.Q[x.reward]", 11, "indexed so: array, float64"),
        ("self, x", "return gamma", 11, "'gamma' is not defined"),
        ("self, x", "return plain(1.0)", 11, "mark it with @asyncrl.jit.inline"),
        ("self, x", "self.rate = 2.0; return 1.0", 11, "rate cannot be assigned"),
        ("self, x", "return helper(x)", 6, "no 'nope'"),
    ],
)
def test_the_users_line_and_the_cause_come_first(
    parameters, body, line, cause, tmp_path, monkeypatch
):
    path = tmp_path / f"mistaken_{next(_numbers)}.py"
    path.write_text(RULE.format(parameters, body))
    monkeypatch.syspath_prepend(tmp_path)
    rule = importlib.import_module(path.stem).Rule(0.1)
    for _ in range(2):  # Numba remembers its failures, and the second message must be as good
        with pytest.raises(TypeError) as caught:
            Kernel(drive)(rule, np.zeros(1, [("Q", float, 4)]))
        first, source = str(caught.value).splitlines()
        assert first.startswith(f'File "{path}", line {line},')
        assert cause in first
        assert source.strip() == path.read_text().splitlines()[line - 1].strip()
        assert caught.value.__suppress_context__ or caught.value.__context__ is None


def test_methods_of_one_name_may_take_different_arguments():
    @compiled
    class One(NamedTuple):
        size: float

        def at(self, a):
            return self.size * a

    @compiled
    class Two(NamedTuple):
        size: float

        def at(self, a, b=100.0):
            return self.size * a + b

    both = Kernel(lambda one, two: one.at(2.0) + two.at(3.0, 4.0) + two.at(1.0))
    assert both(One(1.0), Two(10.0)) == 2 + 34 + 110
