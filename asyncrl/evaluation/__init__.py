"""Recording logs, and the value of a new policy from them."""

from asyncrl.evaluation.estimate import CoverageWarning, Evaluation, evaluate
from asyncrl.evaluation.recording import record

__all__ = ["CoverageWarning", "Evaluation", "evaluate", "record"]
