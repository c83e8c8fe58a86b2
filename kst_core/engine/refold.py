"""Folding a learner's ledger again, after a late event or a correction.

The learner is made anew from the ledger's timeline, under the present model. Only what subscribers
have been told is carried over: the `seq`, and whether the goal was announced as complete.
"""

from typing import NamedTuple

from kst_core.compiled.jit import Bytes, Indexes, Ints, Rows, kernel
from kst_core.engine.mentions import load_details, mention_changes, mention_goal, mention_placement
from kst_core.engine.tables import Tables, group_row
from kst_core.engine.transition import mastery_of, read_now, transition
from kst_core.state.codec import pack, start_afresh, unpack
from kst_core.state.fields import ASSESSMENT, GOAL, INFERRED, NO_ITEM, Row, status_of
from kst_core.state.ledger import (
    BACKFILL,
    COUNTED,
    FULL_SCORE,
    HANDOVER,
    IMPORTED,
    OVERRIDE,
    READ,
    RESET,
    RESPONSE,
    RIGHT,
    SCORED,
    SET_GOAL,
    SKIP,
    START,
)
from kst_core.state.timeline import Timeline, own_time


class Job(NamedTuple):
    """What one call of `fold` works on.

    Attributes:
        entries: the new ones, then the earlier ones of the learners who may need them.
        details: MENTION rows. Entry n has `details[first_detail[n] : first_detail[n + 1]]`.
        results: one for each new entry.
        updates: likewise divided among the new entries by `first_update`.
        known: for each entry that is folded again, how many skills are known after it.
        bookmarked: holds the state of a `Bookmark`.
    """

    entries: Rows
    details: Rows
    first_detail: Indexes
    results: Rows
    updates: Rows
    first_update: Indexes
    known: Ints
    bookmarked: Bytes


class Bookmark(NamedTuple):
    """The learner as the last fold had them just after its late answer. If the next late answer
    falls after that one, as in a backfill, the fold for it goes on from here.

    It is of use only while nothing but answers has been added to the ledger.

    Attributes:
        length: how many entries of the timeline lead up to it. 0 for no bookmark.
        entry: the last of those, by its index in the job.
        size: of the state.
        placed: whether an assessment ended on the way.
    """

    length: int
    entry: int
    size: int
    placed: bool


NO_BOOKMARK = Bookmark(0, 0, 0, False)


@kernel
def needs_refold(entry: Row, latest: float) -> bool:
    """Whether the entry does more than add to the end of a timeline that has reached `latest`."""
    time = 0.0 if entry.flags & READ else own_time(entry)
    return bool(entry.kind >= RESET or entry.flags & IMPORTED or (time != 0 and time < latest))


@kernel
def can_wait(entry: Row, following: Row, latest: float) -> bool:
    """Whether the fold for the following entry will do for this one too.

    That holds within a merge, and within a backfill that runs forward in time: no later answer of
    that changes what an earlier one's records say.
    """
    if entry.flags & IMPORTED:
        return True
    both = _is_backfill(entry) and _is_backfill(following)
    return bool(both and following.time >= entry.time and needs_refold(following, latest))


@kernel
def fold_again(
    tables: Tables,
    job: Job,
    chain: Indexes,
    ledger: Rows,
    line: Timeline,
    first: int,
    mentions: Rows,
    room: Bytes,
    bookmark: Bookmark,
) -> tuple[int, Bookmark]:
    """Returns how many skills it mentions, and the bookmark for the next fold.

    Args:
        chain, ledger: the learner's entries so far: their indexes in the job, and their rows.
        line: the ledger's timeline.
        first: the first new entry that waited for this fold. The last of the chain asks for it.
        room: holds a state.
    """
    learner, n = tables.learner, chain[-1]
    header, entry, result = learner.header[0], job.entries[n], job.results[n]
    own = job.updates[job.first_update[n] : job.first_update[n + 1]]
    live = entry.kind == RESPONSE and not entry.flags & BACKFILL
    seq, announced, was_assessing = header.seq, header.announced, header.phase == ASSESSMENT
    _note_mastery(tables, entry, len(own))

    # 1. Begin at the bookmark or with nothing, and go through the timeline.
    if _is_in_place(bookmark, chain, line) and not (bookmark.placed and was_assessing):
        unpack(job.bookmarked[: bookmark.size], tables.numbering, learner)
    else:
        bookmark = NO_BOOKMARK
        _begin_with_nothing(tables, ledger)
    count, scratch, placed = 0, tables.read[0], bookmark.placed
    for at in range(bookmark.length, len(line.rows)):
        source, row = chain[line.sources[at]], line.rows[at]
        if not _prepare(tables, row):
            continue
        updates = tables.updates[: count_updates(tables, row)]
        report = first <= source < len(job.results) and not row.flags & IMPORTED
        if report:
            updates = job.updates[job.first_update[source] : job.first_update[source + 1]]
        load_details(
            tables, row, job.details[job.first_detail[source] : job.first_detail[source + 1]]
        )
        scratch.assessment_ended = 0
        transition(tables, row, scratch, updates, False, report)
        job.known[source] = _count_known(tables)
        placed |= scratch.assessment_ended != 0
        if source == n and live:
            bookmark = Bookmark(at + 1, n, pack(learner, tables.numbering, job.bookmarked), placed)
        if scratch.assessment_ended and was_assessing:
            result.assessment_ended, result.questions = scratch.assessment_ended, scratch.questions
            result.probability, result.entropy = scratch.probability, scratch.entropy
            count = mention_placement(tables, n, mentions)
    if not header.believed and line.handover < 0:
        blank = tables.reading[0]
        blank.flags, blank.time, blank.score, scratch.assessment_ended = READ, 0.0, 0, 0
        transition(tables, blank, scratch, tables.updates[:0], False, False)
    if header.phase == ASSESSMENT:  # a later one is under way
        result.assessment_ended = count = 0

    # 2. Carry over what subscribers have been told, and tell them what has changed.
    header.unfolded, header.seq = seq - header.seq, seq
    header.latest, header.merged, header.version = line.latest, line.handover >= 0, tables.version
    header.announced = announced * (entry.kind != RESET and _has_same_goal(tables))
    result.first_mention += count
    result.changes = mention_changes(tables, n, mentions[count:], _is_backfill(entry))
    count += int(result.changes)
    if live:
        _report_present(tables, own)
    if not entry.flags & BACKFILL and not header.merged:
        sheet = entry.score if entry.kind == START else 0
        read = read_now(tables, max(header.time, entry.time), sheet, result, own, room)
        result.goal_completed, header.announced = tables.read[0].goal_completed, read
    return count + mention_goal(tables, n, result, mentions[count:]), bookmark


@kernel
def count_updates(tables: Tables, entry: Row) -> int:
    if entry.kind != RESPONSE or not entry.flags & COUNTED:
        return 0
    item = tables.numbering.item_at[entry.item]
    return int(tables.items.first_link[item + 1] - tables.items.first_link[item])


@kernel
def _is_backfill(entry: Row) -> bool:
    return bool(entry.kind == RESPONSE and entry.flags & BACKFILL)


@kernel
def _prepare(tables: Tables, row: Row) -> bool:
    """Grade a score by the present `pass_score`. False for an entry that names what this version
    has never had, as one from a partition with a newer version can."""
    if row.flags & SCORED and abs(row.score - tables.pass_score * FULL_SCORE) >= 1:
        row.flags |= RIGHT
        row.flags ^= RIGHT * (row.score < tables.pass_score * FULL_SCORE)
    if row.kind == OVERRIDE:
        return bool(NO_ITEM < row.item < len(tables.numbering.variable_at))
    if row.kind == RESPONSE or row.kind == SKIP:
        return bool(NO_ITEM < row.item < len(tables.numbering.item_at))
    return True


@kernel
def _is_in_place(bookmark: Bookmark, chain: Indexes, line: Timeline) -> bool:
    """Whether the bookmark still holds: no answer has been placed before it since."""
    length = bookmark.length
    return bool(0 < length <= len(line.rows) and chain[line.sources[length - 1]] == bookmark.entry)


@kernel
def _begin_with_nothing(tables: Tables, ledger: Rows) -> None:
    learner = tables.learner
    start_afresh(learner)
    for variable in range(len(learner.flags) if _keeps_goal(ledger) else 0):
        learner.flags[variable] = tables.flags_before[variable] & GOAL


@kernel
def _keeps_goal(ledger: Rows) -> bool:
    """Whether to keep the state's goal. One that was set under format 1 is in no entry."""
    for n in range(len(ledger)):
        if ledger[n].flags & SET_GOAL or ledger[n].kind == RESET or ledger[n].kind == HANDOVER:
            return False
    return True


@kernel
def _has_same_goal(tables: Tables) -> bool:
    flags, changed = tables.learner.flags, 0
    for variable in range(len(flags)):
        changed |= flags[variable] ^ tables.flags_before[variable]
    return not changed & GOAL


@kernel
def _count_known(tables: Tables) -> int:
    known = 0
    for skill in range(tables.skills):
        known += status_of(tables.learner, skill) >= INFERRED
    return known


@kernel
def _note_mastery(tables: Tables, entry: Row, skills: int) -> None:
    for nth in range(skills):
        link = tables.items.first_link[tables.numbering.item_at[entry.item]] + nth
        tables.mastery_before[nth] = mastery_of(tables, tables.items.skill[link], group_row(tables))


@kernel
def _report_present(tables: Tables, updates: Rows) -> None:
    """A late answer's records say how it has moved the present mastery. They stay blank if a
    reset has wiped the answer."""
    for nth in range(len(updates)):
        update = updates[nth]
        if update.attempts:
            update.mastery_before = tables.mastery_before[nth]
            update.mastery = mastery_of(tables, update.skill, group_row(tables))
            update.attempts = tables.learner.traces[update.skill].attempts
