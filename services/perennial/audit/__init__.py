"""`perennial verify`: does the log keep the first three promises?

1. A message enters its agent's trajectory exactly once, in order.
2. An agent has one writer.
3. A step that is not declared safe to repeat is never started twice.

It reads the raw topics. It shares the fencing rule with the executor, and not `fold` or `decide`.
"""

from perennial.audit.report import Report
from perennial.audit.verify import verify

__all__ = ["Report", "verify"]
