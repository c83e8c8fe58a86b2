"""What one event does to one learner."""

import numpy as np

from kst_core.belief.answering import Answer, take_answer
from kst_core.belief.knowledge import (
    believe,
    hardest_shown,
    initialise_belief,
    override,
    reset_evidence,
)
from kst_core.bkt.tracing import trace_answer
from kst_core.bkt.update import logistic
from kst_core.compiled.jit import Bytes, Rows, kernel
from kst_core.engine.recommend import recommend
from kst_core.engine.tables import Tables, group_row
from kst_core.kst.assessment import (
    CONTINUE,
    CONVERGED,
    expect_level,
    is_question,
    marginal,
    observe,
    place,
    place_in,
    rank_questions,
)
from kst_core.practice.allowed import age_skips, apply_filter, has_filter, is_barred, skip
from kst_core.practice.curriculum import RANKED, find_scope
from kst_core.practice.status import doubt_mastery, is_due, judge_known, judge_open
from kst_core.predict.layer import absorb, predict, remember
from kst_core.state.codec import pack, unpack
from kst_core.state.fields import (
    ASSESSMENT,
    DUE,
    INFERRED,
    LOCKED,
    MASTERED,
    NO_ITEM,
    PRACTICE,
    TOUCHED,
    Row,
    set_status,
    status_of,
)
from kst_core.state.ledger import (
    ASSESS,
    BACKFILL,
    BLANK,
    COUNTED,
    FULL_SCORE,
    HINTED,
    LEVEL_UNIT,
    OVERRIDE,
    READ,
    RESPONSE,
    RIGHT,
    SET_LEVEL,
    SKIP,
    START,
)
from kst_core.state.timeline import own_time


@kernel
def transition(
    tables: Tables, entry: Row, result: Row, updates: Rows, advise: bool, report: bool
) -> None:
    """Apply a ledger entry to `tables.learner`, and fill in the entry's `seq`.

    `result` comes as zeros. `updates` has a row for each skill of a counted answer. Unless it is
    to `advise`, no item is chosen. Unless it is to `report`, what only records need is left out.
    """
    learner, assessor = tables.learner, tables.assessor
    header, reading = learner.header[0], entry.flags & READ != 0

    # 1. Take note of the event, and of what it asks for.
    note_event(tables, entry)
    newly_believed = not header.believed
    if newly_believed:
        initialise_belief(tables.belief, learner, tables.curriculum.settings.mastery)
        _keep_placement(tables)
    if newly_believed and not header.touched:  # so that a first answer needs no start before it
        judge_open(tables.curriculum.settings, tables.belief, tables.curriculum.planner, learner)
    if not reading:
        header.latest, header.version = max(header.latest, own_time(entry)), tables.version
    if has_filter(learner):
        apply_filter(tables.curriculum.pools.allowance, learner)
    if entry.kind == SKIP:
        skip(tables.curriculum.pools.allowance, learner, tables.numbering.item_at[entry.item])
    if entry.kind == OVERRIDE:
        override(learner, tables.numbering.variable_at[entry.item], entry.flags & RIGHT != 0)
    if entry.flags & SET_LEVEL:
        header.has_level, header.level = 1, entry.item / LEVEL_UNIT
    expect_level(assessor, header)
    if begin_assessment(tables, entry.flags) and assessor.plain:
        find_scope(tables.curriculum, learner)
        reset_evidence(assessor, learner, tables.curriculum.scope)
    assessing = header.phase == ASSESSMENT and not entry.flags & BACKFILL

    # 2. Update the belief.
    if entry.kind == RESPONSE and entry.flags & COUNTED:
        answer = answer_of(tables, entry, assessing)
        age_skips(learner)
        group = group_row(tables)
        p_correct = predict(tables.predictor, learner, answer.item, group) if report else 0.0
        _count_check(tables, answer)
        take_answer(tables.belief, assessor, learner, answer)
        remember(tables.predictor, learner, answer.item, answer.right)
        trace(tables, answer, p_correct, updates)
        _excuse_known_skills(tables, answer)
        doubt_mastery(tables.curriculum.pools, tables.predictor, learner, answer, group)
    else:
        observe(assessor, learner.evidence, True)
    believe(tables.belief, assessor, learner)

    # 3. Go on with the assessment, and give each skill its status. A read changes only `due`.
    for n in range(RANKED):
        result.ranked[n] = NO_ITEM
    if assessing:
        assess(tables, result, advise and report)
    if reading and not newly_believed and not result.assessment_ended:
        _show_due(tables)
    else:
        _judge(tables, assessing, result)
    ready = judge_open(
        tables.curriculum.settings, tables.belief, tables.curriculum.planner, learner
    )
    if result.assessment_ended and not assessor.plain:
        _place_by_status(tables, result)
    report_beliefs(tables, updates)

    # 4. Choose what to ask next. In practice, that can change the phase.
    if advise and not entry.flags & BACKFILL and (report or header.phase != ASSESSMENT):
        recommend(tables, ready, entry.score if entry.kind == START else 0, result)


@kernel
def read_now(
    tables: Tables, time: float, sheet: int, result: Row, updates: Rows, room: Bytes
) -> int:
    """Fill in a recommendation and the updates' beliefs by a read, which leaves the learner as is.

    `sheet` is the size of a worksheet, and `room` holds the state meanwhile. Returns what the
    header's `announced` would be, had the read been an event.
    """
    size = pack(tables.learner, tables.numbering, room)
    reading, read = tables.reading[0], tables.read[0]
    reading.flags, reading.kind, reading.time, reading.score = READ, START, time, sheet
    read.assessment_ended = read.goal_completed = read.reason = read.score = 0
    transition(tables, reading, read, updates, True, True)
    result.recommends, result.phase, result.reason = True, read.phase, read.reason
    result.score, result.next_review_at, result.listed = (
        read.score,
        read.next_review_at,
        read.listed,
    )
    for n in range(RANKED):
        result.ranked[n] = read.ranked[n]
    announced = int(tables.learner.header[0].announced)
    unpack(room[:size], tables.numbering, tables.learner)
    return announced


@kernel
def mastery_of(tables: Tables, skill: int, group: int) -> float:
    """The learner's textbook BKT mastery of a skill."""
    learner = tables.learner
    touched = learner.flags[skill] & TOUCHED
    return logistic(learner.traces[skill].mastery if touched else tables.tracer.init[group, skill])


@kernel
def note_event(tables: Tables, entry: Row) -> None:
    """Take the event's `seq`, time and group."""
    header = tables.learner.header[0]
    header.seq += not entry.flags & READ
    entry.seq = header.seq
    if entry.time:
        header.time = entry.time
    if entry.group:
        header.group = entry.group


@kernel
def begin_assessment(tables: Tables, flags: int) -> bool:
    """Begin an assessment if the event asks for one. True if it is not the learner's first."""
    header, again = tables.learner.header[0], False
    if not tables.assessor.max_questions:
        header.phase, header.questions = max(header.phase, PRACTICE), 0
    elif flags & ASSESS:
        again = header.phase != ASSESSMENT or header.questions > 0
        header.phase, header.questions = ASSESSMENT, 0
    return again


@kernel
def answer_of(tables: Tables, entry: Row, assessing: bool) -> Answer:
    right, blank = entry.flags & RIGHT != 0, entry.flags & BLANK != 0
    credit = 1.0 if right else 0.0 if blank else entry.score / FULL_SCORE
    if entry.flags & HINTED:
        credit *= tables.belief.hint_credit
    item, learner = tables.numbering.item_at[entry.item], tables.learner
    asked = learner.asked[: learner.header[0].questions]
    tested = assessing and is_question(tables.assessor, asked, item)
    return Answer(item, entry.item, right, blank, credit, tested)


@kernel
def trace(tables: Tables, answer: Answer, p_correct: float, updates: Rows) -> None:
    """Give the answer to textbook BKT and to the predictor's features."""
    learner, group = tables.learner, group_row(tables)
    trace_answer(tables.tracer, tables.items, learner, answer.item, group, answer.right, updates)
    absorb(tables.predictor, learner, answer.item, answer.right)
    for n in range(len(updates)):
        updates[n].p_correct = p_correct
    if answer.tested:
        header = learner.header[0]
        learner.asked[header.questions] = answer.item
        header.questions += 1


@kernel
def assess(tables: Tables, result: Row, rank: bool) -> None:
    """If the assessment is over, leave its state in the assessor. If not, `rank` its questions."""
    learner, assessor, scope = tables.learner, tables.assessor, tables.curriculum.scope
    header = learner.header[0]
    find_scope(tables.curriculum, learner)
    asked, seed = learner.asked[: header.questions], (np.int64(header.seed) << 32) + header.seq
    seed -= header.unfolded
    _bar_questions(tables, True)
    result.assessment_ended, result.score = rank_questions(
        assessor, learner.evidence, scope, asked, seed, result.ranked[: RANKED * rank]
    )
    _bar_questions(tables, False)
    if result.assessment_ended != CONTINUE:
        result.questions = header.questions
        result.probability, result.entropy = place(assessor, learner.evidence, scope)
        header.phase, header.questions = PRACTICE, 0


@kernel
def report_beliefs(tables: Tables, updates: Rows) -> None:
    """Fill in each update's `p_known` and status. A skill that the course has lost is locked."""
    for n in range(len(updates)):
        update, skill = updates[n], updates[n].skill
        update.p_known = update.kst_probability = marginal(tables.assessor, skill)
        update.status = LOCKED
        if skill < tables.skills:
            update.p_known = tables.belief.skills[skill].now
            update.status = status_of(tables.learner, skill)
        update.mastered = update.status >= MASTERED


@kernel
def _bar_questions(tables: Tables, barred: bool) -> None:
    """Keep an assessment from the items that are filtered out or skipped, or lift that again."""
    learner, bank, allowance = (
        tables.learner,
        tables.assessor.bank,
        tables.curriculum.pools.allowance,
    )
    for item in range(len(bank.barred) if has_filter(learner) else 0):
        bank.barred[item] = barred and is_barred(allowance, learner, item)
    for n in range(learner.header[0].skips):
        bank.barred[learner.skipped[n]] = barred


@kernel
def _keep_placement(tables: Tables) -> None:
    """A learner who was placed before there was a belief keeps every skill that it makes likely."""
    learner = tables.learner
    placed = tables.assessor.max_questions and learner.header[0].phase != ASSESSMENT
    if placed and hardest_shown(tables.belief, learner) > -np.inf:
        for skill in range(tables.skills):
            if status_of(learner, skill) < MASTERED:
                set_status(learner, skill, INFERRED)


@kernel
def _count_check(tables: Tables, answer: Answer) -> None:
    """An answer on an inferred skill is a spot check, whoever chose the item. One miss may be a
    slip, so it takes a second to begin the count again."""
    items, learner, header = tables.items, tables.learner, tables.learner.header[0]
    for link in range(items.first_link[answer.item], items.first_link[answer.item + 1]):
        skill = items.skill[link]
        if answer.tested or status_of(learner, skill) != INFERRED:
            continue
        if answer.right:
            header.checks = min(header.checks + 1, 0xFFFF)
        elif learner.flags[skill] & TOUCHED and learner.traces[skill].misses:
            header.checks = 0


@kernel
def _excuse_known_skills(tables: Tables, answer: Answer) -> None:
    """A wrong answer is no miss on a known skill if the item also needs one still to be learned."""
    items, learner, unknown = tables.items, tables.learner, False
    first, end = items.first_link[answer.item], items.first_link[answer.item + 1]
    for link in range(first, end):
        unknown |= status_of(learner, items.skill[link]) < INFERRED
    for link in range(first, end):
        if unknown and not answer.right and status_of(learner, items.skill[link]) >= INFERRED:
            learner.traces[items.skill[link]].misses -= 1


@kernel
def _show_due(tables: Tables) -> None:
    learner, belief = tables.learner, tables.belief
    for skill in range(tables.skills):
        if status_of(learner, skill) == MASTERED and is_due(
            tables.curriculum.settings, learner.traces[skill], belief.skills[skill]
        ):
            set_status(learner, skill, DUE)


@kernel
def _judge(tables: Tables, assessing: bool, result: Row) -> None:
    """Nothing is inferred during an assessment. Nor is a skill that is harder than all that the
    learner has shown, unless an assessment has converged.

    A plain assessment's likeliest state is inferred at its end.
    """
    learner, assessor, belief = tables.learner, tables.assessor, tables.belief
    ended = result.assessment_ended != CONTINUE
    if ended and assessor.plain:
        for skill in range(tables.skills):
            if tables.curriculum.scope[skill] and status_of(learner, skill) < MASTERED:
                set_status(learner, skill, INFERRED if assessor.state[skill] else LOCKED)
    may_infer = not assessing or (ended and not assessor.plain)
    ceiling = hardest_shown(belief, learner)
    if result.assessment_ended == CONVERGED and ceiling > -np.inf:
        ceiling = np.inf
    settings = tables.curriculum.settings
    judge_known(settings, belief, learner, may_infer, ceiling, not assessor.plain)


@kernel
def _place_by_status(tables: Tables, result: Row) -> None:
    for skill in range(tables.skills):
        tables.assessor.state[skill] = status_of(tables.learner, skill) >= INFERRED
    result.probability = place_in(tables.assessor, tables.curriculum.scope)
