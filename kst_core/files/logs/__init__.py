"""Response logs: one reader for every command and for the library."""

from kst_core.files.logs.log import Log
from kst_core.files.logs.read import read_log

__all__ = ["Log", "read_log"]
