import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncrl import PowerLaw
from asyncrl.jit import Kernel
from asyncrl.schedules import compile_schedule

laws = st.builds(PowerLaw, st.floats(1e-6, 10), st.floats(0, 1.5), st.floats(1e-3, 1e9))


@Kernel
def compiled_step(table, n):
    return table.at(n)


def test_a_power_law_counts_from_one():
    assert [PowerLaw(1, 1)(n) for n in (1, 2, 4)] == [1, 0.5, 0.25]
    assert PowerLaw(0.5, 0.5, 100)(301) == 0.25


@given(laws, st.integers(1, 2**62))
def test_the_compiled_step_is_the_formula(law, n):
    expected = law.initial * (law.offset / (law.offset + (n - 1))) ** law.exponent
    assert compiled_step(compile_schedule(law), n) == pytest.approx(expected, rel=1e-13)
    assert compiled_step(compile_schedule(law), 1) == law.initial


@given(laws, st.integers(0, 50_000))
def test_total_is_the_sum_of_the_steps(law, n):
    assert law.total(n) == pytest.approx(law(np.arange(1, n + 1)).sum(), rel=1e-6)


@pytest.mark.parametrize("arguments", [(-1, 1), (np.nan, 1), (1, -0.5), (1, 1, 0), ("1", 1)])
def test_a_bad_schedule_is_refused(arguments):
    with pytest.raises((ValueError, TypeError), match="a step's"):
        PowerLaw(*arguments)
