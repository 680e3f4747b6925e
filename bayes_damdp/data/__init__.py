"""Logs of episodes and of steps: read, checked and written."""

from bayes_damdp.data.columns import Columns, LogSource
from bayes_damdp.data.log import Log, LogCounts
from bayes_damdp.data.reading import parse_log
from bayes_damdp.data.values import MAX_MAGNITUDE
from bayes_damdp.data.writing import to_log

__all__ = ["MAX_MAGNITUDE", "Columns", "Log", "LogCounts", "LogSource", "parse_log", "to_log"]
