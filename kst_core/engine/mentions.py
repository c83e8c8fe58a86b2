"""The lists that belong to an event, as the rows in which they enter and leave the kernel."""

import numpy as np

from kst_core.compiled.jit import Rows, kernel
from kst_core.engine.tables import Tables
from kst_core.state.fields import GOAL, OWN_FLAGS, Row, status_of
from kst_core.state.ledger import SET_EXCLUDED, SET_GOAL, SET_REQUIRED

CHANGED, PLACED, AIMED_AT, LISTED, REQUIRED, EXCLUDED = range(6)
MENTION = np.dtype([("event", "i4"), ("value", "i4"), ("kind", "i4"), ("status", "i4")])
"""A skill, an item or a tag's key. A skill's status has CHANGED, an assessment has PLACED the
learner in it, or it is AIMED_AT by a goal that the event sets or completes. An item is LISTED on a
worksheet. A tag is REQUIRED or EXCLUDED from now on."""


@kernel
def load_details(tables: Tables, entry: Row, details: Rows) -> None:
    """Give the learner the goal and the tag filters that the entry sets."""
    learner, header = tables.learner, tables.learner.header[0]
    if entry.flags & SET_GOAL:
        _set_goal(tables, details)
    if entry.flags & SET_REQUIRED:
        header.required = 0
    if entry.flags & SET_EXCLUDED:
        header.excluded = 0
    for n in range(len(details)):
        kind, key = details[n].kind, details[n].value
        if kind == REQUIRED and entry.flags & SET_REQUIRED:
            learner.required[header.required] = key
            header.required += 1
        elif kind == EXCLUDED and entry.flags & SET_EXCLUDED:
            learner.excluded[header.excluded] = key
            header.excluded += 1


@kernel
def note_flags(tables: Tables) -> None:
    """Keep the flags from before an event, to see which statuses it changes.

    A skill that has just been renamed counts as locked, since subscribers have no status for its
    new id.
    """
    learner = tables.learner
    for variable in range(len(learner.flags)):
        tables.flags_before[variable] = learner.flags[variable]
    for skill in range(tables.skills if learner.header[0].version != tables.version else 0):
        if tables.renamed_in[skill] > learner.header[0].version:
            tables.flags_before[skill] &= OWN_FLAGS


@kernel
def mention_changes(tables: Tables, event: int, mentions: Rows, everything: bool) -> int:
    """List the skills whose status has changed, or all. Returns how many rows that fills."""
    learner, count = tables.learner, 0
    for skill in range(tables.skills):
        if everything or (tables.flags_before[skill] ^ learner.flags[skill]) > OWN_FLAGS:
            count += _mention(mentions[count], event, skill, CHANGED, status_of(learner, skill))
    return count


@kernel
def mention_placement(tables: Tables, event: int, mentions: Rows) -> int:
    count = 0
    for skill in range(tables.skills):
        if tables.assessor.state[skill]:
            count += _mention(mentions[count], event, skill, PLACED, 0)
    return count


@kernel
def mention_goal(tables: Tables, event: int, result: Row, mentions: Rows) -> int:
    """The goal if it was completed, and the worksheet if there is one."""
    count = 0
    for skill in range(tables.skills if result.goal_completed else 0):
        if tables.learner.flags[skill] & GOAL:
            count += _mention(mentions[count], event, skill, AIMED_AT, 0)
    for n in range(result.listed):
        count += _mention(mentions[count], event, tables.curriculum.worksheet[n], LISTED, 0)
    return count


@kernel
def _set_goal(tables: Tables, details: Rows) -> None:
    learner, header, goal = tables.learner, tables.learner.header[0], tables.goal
    for variable in range(len(goal)):
        goal[variable] = False
    for n in range(len(details)):
        if details[n].kind == AIMED_AT:
            goal[details[n].value] = True
    for variable in range(len(goal)):
        if goal[variable] != (learner.flags[variable] & GOAL != 0):
            learner.flags[variable] ^= GOAL
            header.announced = header.checks = 0


@kernel
def _mention(mention: Row, event: int, value: int, kind: int, status: int) -> int:
    mention.event, mention.value, mention.kind, mention.status = event, value, kind, status
    return 1
