"""Whether an agent can converge, and how its path compares with the theory's limit."""

from asyncrl.diagnostics.limits import Limit, follow, limit
from asyncrl.diagnostics.report import Report, check

__all__ = ["Limit", "Report", "check", "follow", "limit"]
