"""The names of keys and fields in Redis, and the scripts that are given those keys."""

from importlib.resources import files
from typing import NamedTuple, Self

from kst_core.state.ledger import DETAILED, ENTRY, IDENTITY_BYTES

LIVE = "live"


class Keys(NamedTuple):
    """One partition's keys in one key space. All of a partition's share a hash tag, so that
    Redis Cluster keeps them together.

    Attributes:
        classes: who is in which class, as `classes.py` describes.
        erased: the keyed hash of each erased learner's id.
        withheld: in a replay's key space, what it keeps of learners whom live has erased.
        spaces: the plan of each key space that stands beside the live one. All share this key.
    """

    checkpoint: str
    states: str
    ledgers: str
    classes: str
    erased: str
    withheld: str
    spaces: str

    @classmethod
    def of(cls, prefix: str, partition: int, space: str) -> Self:
        tag = f"{prefix}:{{{partition}}}"
        own = (
            f"{tag}:{space}:{n}"
            for n in ("mark", "states", "ledgers", "classes", "erased", "withheld")
        )
        return cls._make([*own, f"{tag}:spaces"])


def state_field(course_id: str, learner_id: str) -> str:
    return f"{len(course_id)}:{course_id}{learner_id}"


def state_key(field: str) -> tuple[str, str]:
    length, _, ids = field.partition(":")
    return ids[: int(length)], ids[int(length) :]


def lua(package: str, *names: str) -> str:
    """A script that runs on one partition's `Keys`, after the definitions that all share."""
    constants = {
        "ENTRY_BYTES": ENTRY.itemsize,
        "IDENTITY_BYTES": IDENTITY_BYTES,
        "DETAILED": DETAILED,
    }
    return "".join(
        [
            f"local {', '.join(name.upper() for name in Keys._fields)} = unpack(KEYS)\n",
            *(f"local {name} = {value}\n" for name, value in constants.items()),
            *((files(package) / "lua" / f"{name}.lua").read_text() for name in names),
        ]
    )
