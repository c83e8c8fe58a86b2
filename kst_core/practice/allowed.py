"""Which items a learner may be given: those that pass the tag filters, and were not just skipped.

The steps of a problem are allowed, and skipped, as a whole.
"""

from typing import NamedTuple
from zlib import crc32

import numpy as np

from kst_core import limits
from kst_core.compiled.jit import Bools, Ints, kernel
from kst_core.compiled.scratch import Scratch
from kst_core.errors import TutorError
from kst_core.remembered import remembered
from kst_core.state.fields import ASSESSMENT, SKIPS, Learner
from kst_core.structure.layout import Layout, ints

_SKIP_LASTS = 8  # answers in practice


class Allowance(NamedTuple):
    """The items' tags, and what the filter that was last looked at makes of them.

    Attributes:
        tags: the keys of all items' tags. Item i has `tags[first_tag[i] : first_tag[i + 1]]`.
        opener: (items,) the first step of each item's problem, or the item itself.
        barred: (items,) after `apply_filter`, the openers that the filter rules out.
        filter: the keys that `barred` was worked out for. A 0 ends the required and the excluded.
    """

    first_tag: Ints
    tags: Ints
    opener: Ints
    barred: Scratch[Bools]
    filter: Scratch[Ints]


def tag_key(tag: str) -> int:
    """What stands for a tag in a state. It is above 0."""
    return crc32(tag.encode()) >> 1 or 1


@remembered
def build_allowance(layout: Layout) -> Allowance:
    names: dict[int, str] = {}
    for tag in {tag for item in layout.items for tag in item.tags}:
        if (other := names.setdefault(tag_key(tag), tag)) != tag:
            raise TutorError(f"the tags {other!r} and {tag!r} have one checksum; rename one")
    keys, opener = {tag: key for key, tag in names.items()}, np.arange(len(layout.items))
    for first, steps in layout.problems.items():
        opener[steps] = first
    return Allowance(
        first_tag=ints(np.cumsum([0, *(len(item.tags) for item in layout.items)])),
        tags=ints([keys[tag] for item in layout.items for tag in item.tags]),
        opener=ints(opener),
        barred=np.zeros(len(layout.items), bool),
        filter=np.zeros(2 * limits.FILTER_TAGS + 2, np.int32),
    )


@kernel
def has_filter(learner: Learner) -> bool:
    return bool(learner.header[0].required or learner.header[0].excluded)


@kernel
def apply_filter(allowance: Allowance, learner: Learner) -> None:
    """Fill `barred` for a learner's tag filter, unless it is that of the last learner too."""
    header = learner.header[0]
    required, excluded = learner.required[: header.required], learner.excluded[: header.excluded]
    changed = _note(required, allowance.filter)
    changed |= _note(excluded, allowance.filter[len(required) + 1 :])
    if not changed:
        return
    for item in range(len(allowance.barred)):
        allowance.barred[item] = False
    for item in range(len(allowance.barred)):
        tags = allowance.tags[allowance.first_tag[item] : allowance.first_tag[item + 1]]
        if _count_among(required, tags) < len(required) or _count_among(excluded, tags):
            allowance.barred[allowance.opener[item]] = True


@kernel
def is_barred(allowance: Allowance, learner: Learner, item: int) -> bool:
    """After `apply_filter`, if the learner has a filter."""
    return has_filter(learner) and bool(allowance.barred[allowance.opener[item]])


@kernel
def skip_rank(allowance: Allowance, learner: Learner, item: int) -> int:
    """0 for an item that was not skipped lately. Otherwise, the more lately, the higher."""
    for n in range(learner.header[0].skips):
        if learner.skipped[n] == allowance.opener[item]:
            return n + 1
    return 0


@kernel
def is_open(allowance: Allowance, learner: Learner, item: int) -> bool:
    return not is_barred(allowance, learner, item) and not skip_rank(allowance, learner, item)


@kernel
def skip(allowance: Allowance, learner: Learner, item: int) -> None:
    header, skipped = learner.header[0], learner.skipped
    dropped = skip_rank(allowance, learner, item) or int(header.skips == SKIPS)
    if dropped:
        header.skips -= 1
        for n in range(dropped - 1, header.skips):
            skipped[n] = skipped[n + 1]
    skipped[header.skips] = allowance.opener[item]
    header.skips, header.skips_last = header.skips + 1, _SKIP_LASTS


@kernel
def age_skips(learner: Learner) -> None:
    """After an answer. Skipped items come back a while after the latest skip."""
    header = learner.header[0]
    if header.skips and header.phase != ASSESSMENT:
        header.skips_last -= 1
        header.skips *= header.skips_last > 0


@kernel
def _note(keys: Ints, noted: Ints) -> bool:
    """Copy the keys and a 0. True if that changes anything."""
    changed = False
    for n in range(len(keys) + 1):
        key = keys[n] if n < len(keys) else 0
        changed |= noted[n] != key
        noted[n] = key
    return changed


@kernel
def _count_among(keys: Ints, tags: Ints) -> int:
    count = 0
    for n in range(len(keys)):
        for m in range(len(tags)):
            count += keys[n] == tags[m]
    return count
