"""Whether an agent can converge, and how its path compares with the theory's limit."""

from asyncrl.diagnostics.limits import follow, limit
from asyncrl.diagnostics.report import Report, check
from asyncrl.objectives import Limit

__all__ = ["Limit", "Report", "check", "follow", "limit"]
