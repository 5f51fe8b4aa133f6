"""Recording logs, the value of a new policy from them, and a better policy."""

from asyncrl.evaluation.estimate import CoverageWarning, Evaluation, evaluate
from asyncrl.evaluation.improvement import Improvement, improve
from asyncrl.evaluation.recording import record

__all__ = ["CoverageWarning", "Evaluation", "Improvement", "evaluate", "improve", "record"]
