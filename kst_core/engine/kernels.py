"""The two calls from Python into compiled code: `fold` applies events, and `survey` reads a state.

Both take stored states and return named rows, so nothing is left behind in the workspace.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kst_core import limits
from kst_core.belief.knowledge import believe
from kst_core.bkt.tracing import UPDATE
from kst_core.compiled.box import Box
from kst_core.compiled.jit import Bytes, Indexes, Ints, Rows, compiled, kernel, unlocked
from kst_core.engine.logic1 import complete_records, transition_1
from kst_core.engine.mentions import (
    MENTION,
    load_details,
    mention_changes,
    mention_goal,
    mention_placement,
    note_flags,
)
from kst_core.engine.refold import (
    NO_BOOKMARK,
    Job,
    can_wait,
    count_updates,
    fold_again,
    needs_refold,
)
from kst_core.engine.tables import RESULT, Tables, group_row
from kst_core.engine.transition import mastery_of, transition
from kst_core.kst.assessment import expect_level, marginal, observe, place, place_in
from kst_core.practice.curriculum import find_scope
from kst_core.state.codec import largest_size, pack, unpack
from kst_core.state.fields import ASSESSMENT, GOAL, INFERRED, MASTERED, TOUCHED, status_of
from kst_core.state.ledger import IMPORTED, RESPONSE
from kst_core.state.timeline import own_time, timeline

SKILL = np.dtype(
    [
        ("mastery", "f8"),
        ("kst_probability", "f8"),
        ("p_known", "f8"),
        ("attempts", "i8"),
        ("status", "i8"),
        *((name, "?") for name in ("mastered", "granted", "goal", "in_state")),
    ],
    align=True,
)
"""Where a learner stands on one skill."""


class Folded(NamedTuple):
    """What `fold` returns.

    Attributes:
        states, ends: the new states end to end, and where each ends.
        results: a RESULT for each new entry.
        updates: an UPDATE for each skill of each counted answer, in the entries' order. That of an
            answer which came too late to count has no `attempts`.
        mentions: MENTION rows. An entry's stand together.
        known: for each entry that was folded again, how many skills were known after it.
        milestones: how many entries end an assessment, complete a goal or list a worksheet.
        refolds: how many times a learner was folded again.
    """

    states: Bytes
    ends: Indexes
    results: Rows
    updates: Rows
    mentions: Rows
    known: Ints
    milestones: int
    refolds: int


@unlocked
def fold(
    workspace: Box[Tables],
    states: bytes,
    ends: Indexes,
    owners: Indexes,
    entries: Rows,
    new: int,
    details: Rows,
    silent: bool,
) -> Folded:
    """Apply ledger entries to stored states.

    It takes one learner after another, so that each is unpacked and packed once, and the circuit
    recomputes only what one answer changes.

    Args:
        states, ends: the states end to end, and where each ends.
        owners: for each entry, which of them it belongs to.
        new: how many of the entries are to be applied. The rest are the whole earlier ledgers of
            the learners who have a late entry or a correction among those.
        details: MENTION rows in order of entry.
        silent: only the states are wanted.
    """
    tables = workspace.value
    stored, learner, header = (
        np.frombuffer(states, np.uint8),
        tables.learner,
        tables.learner.header[0],
    )
    job = _plan(tables, entries, new, details)
    first_entry, next_entry = _chain_by_owner(owners, new, len(ends))
    new_states, new_ends = np.empty(len(stored) + 2048, np.uint8), np.empty(len(ends), np.intp)
    mentions, mentioned, milestones, refolds, written = np.empty(0, MENTION), 0, 0, 0, 0
    for owner in range(len(ends)):
        unpack(stored[ends[owner - 1] if owner else 0 : ends[owner]], tables.numbering, learner)
        n, waiting, ledger_time, bookmark = first_entry[owner], new, 0.0, NO_BOOKMARK
        arm, before_arm = np.int64(header.arm), np.int64(header.before_arm)  # a refold wipes them
        if tables.arm and tables.arm != arm:
            arm, before_arm = np.int64(tables.arm), np.int64(header.seq)
        while n >= new:
            n, ledger_time = next_entry[n], max(ledger_time, own_time(entries[n]))
        while n >= 0:
            entry, result, following = entries[n], job.results[n], next_entry[n]
            # A state that was migrated from format 1 does not know its latest time.
            latest = header.latest or (ledger_time if header.answers else 0.0)
            mentions = _with_room(mentions, mentioned + 3 * tables.skills + limits.WORKSHEET)
            result.first_mention = mentioned
            if entry.kind != RESPONSE or entry.flags & IMPORTED:
                bookmark = NO_BOOKMARK
            if tables.logic == 1 or not needs_refold(entry, latest):
                new_states = _with_room(new_states, written + largest_size(learner, 1))
                mentioned += _apply(
                    tables, job, n, mentions[mentioned:], new_states[written:], silent
                )
            else:
                header.seq += 1
                entry.seq, waiting = header.seq, min(waiting, n)
                if following < 0 or not can_wait(entry, entries[following], latest):
                    chain, ledger = _ledger_up_to(entries, first_entry[owner], next_entry, n)
                    new_states = _with_room(new_states, written + largest_size(learner, len(chain)))
                    note_flags(tables)
                    room, line = new_states[written:], timeline(ledger)
                    free = mentions[mentioned:]
                    count, bookmark = fold_again(
                        tables, job, chain, ledger, line, waiting, free, room, bookmark
                    )
                    mentioned, waiting, refolds = mentioned + count, new, refolds + 1
            milestones += result.assessment_ended != 0 or result.goal_completed or result.listed > 0
            n = following
        header.arm, header.before_arm = arm, before_arm
        new_states = _with_room(new_states, written + largest_size(learner, 0))
        written += pack(learner, tables.numbering, new_states[written:])
        new_ends[owner] = written
    states_out, mentions = new_states[:written], mentions[:mentioned]
    return Folded(
        states_out, new_ends, job.results, job.updates, mentions, job.known, milestones, refolds
    )


@compiled
def survey(workspace: Box[Tables], state: bytes) -> tuple[Rows, float]:
    """A SKILL row for each skill, and the probability of the state of those that are `in_state`.

    That is the likeliest state during a plain BLIM assessment, and otherwise the known skills.
    """
    tables = workspace.value
    learner, assessor, scope = tables.learner, tables.assessor, tables.curriculum.scope
    unpack(np.frombuffer(state, np.uint8), tables.numbering, learner)
    header, skills, group = learner.header[0], np.zeros(tables.skills, SKILL), group_row(tables)
    expect_level(assessor, header)
    observe(assessor, learner.evidence, True)
    believe(tables.belief, assessor, learner)
    find_scope(tables.curriculum, learner)
    for n in range(len(skills)):
        skill = skills[n]
        skill.mastery = mastery_of(tables, n, group)
        skill.attempts = learner.traces[n].attempts if learner.flags[n] & TOUCHED else 0
        skill.kst_probability, skill.p_known = marginal(assessor, n), tables.belief.skills[n].now
        skill.status, skill.goal = status_of(learner, n), learner.flags[n] & GOAL != 0
        skill.mastered, skill.granted = skill.status >= MASTERED, skill.status == INFERRED
        skill.in_state = assessor.state[n] = skill.status >= INFERRED
    if header.phase != ASSESSMENT or not assessor.plain:
        return skills, place_in(assessor, scope)
    probability = place(assessor, learner.evidence, scope)[0]
    for n in range(len(skills)):
        skills[n].in_state = assessor.state[n]
    return skills, probability


@kernel
def _apply(tables: Tables, job: Job, n: int, mentions: Rows, room: Bytes, silent: bool) -> int:
    """Add the nth entry to the end of the learner's timeline. Returns how much it mentions."""
    entry, result = job.entries[n], job.results[n]
    updates = job.updates[job.first_update[n] : job.first_update[n + 1]]
    note_flags(tables)
    load_details(tables, entry, job.details[job.first_detail[n] : job.first_detail[n + 1]])
    if tables.logic == 1:
        transition_1(tables, entry, result, updates)
    else:
        transition(tables, entry, result, updates, True, not silent)
        result.changes = mention_changes(tables, n, mentions, False)
    count = result.changes
    if result.assessment_ended:
        count += mention_placement(tables, n, mentions[count:])
    count += mention_goal(tables, n, result, mentions[count:])
    if tables.logic == 1 and not silent:
        complete_records(tables, entry, result, updates, room)
    return int(count)


@compiled
def _plan(tables: Tables, entries: Rows, new: int, details: Rows) -> Job:
    first_detail, first_update = np.zeros(len(entries) + 1, np.intp), np.zeros(new + 1, np.intp)
    for n in range(len(details)):
        first_detail[details[n].event + 1] += 1
    for n in range(len(entries)):
        first_detail[n + 1] += first_detail[n]
    for n in range(new):
        count = 0 if entries[n].flags & IMPORTED else count_updates(tables, entries[n])
        first_update[n + 1] = first_update[n] + count
    updates = np.zeros(first_update[-1], UPDATE)
    for n in range(new):
        for update in range(first_update[n], first_update[n + 1]):
            updates[update].event = n
    results, known = np.zeros(new, RESULT), np.zeros(len(entries), np.int32)
    bookmarked = np.empty(largest_size(tables.learner, len(entries)), np.uint8)
    return Job(entries, details, first_detail, results, updates, first_update, known, bookmarked)


@compiled
def _chain_by_owner(owners: Indexes, new: int, count: int) -> tuple[Indexes, Indexes]:
    """Each owner's first entry, and for each entry its owner's next. −1 stands for none."""
    first, following = np.full(count, -1, np.intp), np.empty(len(owners), np.intp)
    for turn in range(len(owners)):
        n = (new - 1 - turn) % len(owners)  # from the last new entry back to the first earlier one
        following[n], first[owners[n]] = first[owners[n]], n
    return first, following


@compiled
def _ledger_up_to(entries: Rows, first: int, following: Indexes, last: int) -> tuple[Indexes, Rows]:
    """The indexes of a chain's entries, and their rows."""
    length, n = 1, first
    while n != last:
        length, n = length + 1, following[n]
    chain, ledger, n = np.empty(length, np.intp), np.empty(length, entries.dtype), first
    for at in range(length):
        chain[at], ledger[at], n = n, entries[n], following[n]
    return chain, ledger


@compiled
def _with_room(array: NDArray[Any], size: int) -> NDArray[Any]:
    if size <= len(array):
        return array
    larger = np.empty(2 * size, array.dtype)
    for n in range(len(array)):
        larger[n] = array[n]
    return larger
