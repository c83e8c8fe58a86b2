"""The worker's log: JSON lines on standard error, with no learner id and no secret.

Neither can be recognised in text, so the rule is what may get in: a message's fixed wording,
numbers, our own and aiokafka's strings, and of an exception its type and where it was raised.
"""

import logging
import re
import sys
import threading
import traceback
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any

import orjson
import redis
from aiokafka import TopicPartition
from aiokafka.errors import GroupCoordinatorNotAvailableError, KafkaError

from kst_core.errors import TutorError
from kst_core.events import Rejection

_TRUSTED = "streams", "kst_core", "aiokafka"  # their strings are hosts, topics, paths and so on
_PLAIN = int, float, type(None), TopicPartition
_ABOUT_SERVERS = (
    *(KafkaError, OSError, TutorError, redis.ConnectionError, redis.TimeoutError),
    *(redis.OutOfMemoryError, redis.ReadOnlyError, redis.exceptions.NoPermissionError),
)
# These have no exception class of their own.
_REDIS_REFUSALS = "NOREPLICAS ", "MISCONF ", "WRONGTYPE ", "BUSY "
_REPEAT_SECONDS = 30


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    handler.addFilter(_Repeats())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("streams").setLevel(logging.INFO)
    logging.getLogger("aiokafka").setLevel(logging.ERROR)  # it warns of every ordinary rebalance
    logging.getLogger("aiokafka.consumer.group_coordinator").addFilter(_worth_telling)
    logging.getLogger("streams.app").setLevel(logging.WARNING)  # Faust narrates under this name
    logging.getLogger("mode.timers").setLevel(logging.ERROR)  # it warns of every slow tick
    logging.captureWarnings(True)
    sys.excepthook = lambda _kind, error, _trace: _uncaught(error)
    sys.unraisablehook = lambda failure: _uncaught(failure.exc_value)
    threading.excepthook = lambda failure: _uncaught(failure.exc_value)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _message(record).encode(errors="replace").decode(),
        }
        if record.exc_info and record.exc_info[1]:
            line["errors"] = _chain(record.exc_info[1])
        return orjson.dumps(line, option=orjson.OPT_UTC_Z).decode()


class _Repeats(logging.Filter):
    """In an outage every retry reports the same failure. Let it through once in a while."""

    def __init__(self) -> None:
        self._recent: set[str] = set()
        self._since = 0.0

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING or record.exc_info:
            return True
        if abs(record.created - self._since) >= _REPEAT_SECONDS:
            self._recent, self._since = set(), record.created
        message = _message(record)
        fresh = message not in self._recent
        self._recent.add(message)
        return fresh


def _worth_telling(record: logging.LogRecord) -> bool:
    """A new cluster has no coordinator until a group first asks, and aiokafka then asks again."""
    return not any(isinstance(v, GroupCoordinatorNotAvailableError) for v in record.args or ())


class _Shown(str):
    """Looks the same under %s and %r."""

    def __repr__(self) -> str:
        return self


def _message(record: logging.LogRecord) -> str:
    trusted = record.name.partition(".")[0] in _TRUSTED
    if not isinstance(record.msg, str):
        return str(_screen(record.msg, trusted))
    if record.name == "py.warnings":  # "file:line: Category: text", where text may hold values
        return record.getMessage().partition("Warning:")[0] + "Warning"
    if not record.args:  # a library may have put values in already, as asyncio does
        return record.msg if trusted else re.split(r"""[\n:=(<{'"]""", record.msg)[0].strip()
    try:
        if isinstance(record.args, Mapping):
            return record.msg % {key: _screen(v, trusted) for key, v in record.args.items()}
        return record.msg % tuple(_screen(value, trusted) for value in record.args)
    except TypeError, ValueError, KeyError:
        return record.msg


def _screen(value: object, trusted: bool) -> object:
    if isinstance(value, _PLAIN) or (trusted and isinstance(value, str | PurePath)):
        return value
    if isinstance(value, BaseException):
        return _Shown(_describe(value))
    return _Shown(f"<{type(value).__name__}>")


def _describe(error: BaseException) -> str:
    """Only the text of an error about a server is kept. Any other may quote an event."""
    name = type(error).__name__
    safe = isinstance(error, _ABOUT_SERVERS) and not isinstance(error, Rejection)
    safe |= isinstance(error, redis.ResponseError) and str(error).startswith(_REDIS_REFUSALS)
    text = str(error) if safe else ""
    return f"{name}: {text.removeprefix(f'{name}: ')}" if text else name


def _chain(error: BaseException | None) -> list[dict[str, Any]]:
    """The exception and then its causes, each with its frames, outermost first."""
    links: dict[int, dict[str, Any]] = {}
    while error and id(error) not in links:
        frames = traceback.walk_tb(error.__traceback__)
        links[id(error)] = {
            "error": _describe(error),
            "traceback": [f"{f.f_code.co_filename}:{n} in {f.f_code.co_name}" for f, n in frames],
        }
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return list(links.values())


def _uncaught(error: BaseException | None) -> None:
    logging.getLogger(__name__).critical("uncaught exception", exc_info=error)
