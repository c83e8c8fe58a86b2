"""What an event does to a learner under logic 1, as far as the migration keeps it.

That is textbook BKT, the predictor's features, the goal, and an assessment that is under way. The
belief is formed from these at the learner's first event under a later logic.
"""

from kst_core.belief.answering import add_blim_evidence
from kst_core.bkt.update import learning_step
from kst_core.compiled.jit import Bytes, Rows, kernel
from kst_core.engine.tables import Tables, group_row
from kst_core.engine.transition import (
    answer_of,
    assess,
    begin_assessment,
    note_event,
    read_now,
    trace,
)
from kst_core.kst.assessment import observe
from kst_core.predict.layer import predict
from kst_core.state.fields import ASSESSMENT, Row
from kst_core.state.format1 import round_as_stored
from kst_core.state.ledger import BACKFILL, COUNTED


@kernel
def transition_1(tables: Tables, entry: Row, result: Row, updates: Rows) -> None:
    learner = tables.learner
    header = learner.header[0]
    note_event(tables, entry)
    header.group = entry.group
    if begin_assessment(tables, entry.flags):
        for variable in range(len(learner.evidence)):
            learner.evidence[variable] = 0.0
    assessing = header.phase == ASSESSMENT and not entry.flags & BACKFILL

    if entry.flags & COUNTED:
        answer = answer_of(tables, entry, assessing)
        p_correct = predict(tables.predictor, learner, answer.item, group_row(tables))
        trace(tables, answer, p_correct, updates)
        add_blim_evidence(tables.assessor, learner, answer)
        if not assessing:
            variable = tables.items.variable[answer.item]
            bkt = tables.tracer.links[tables.items.first_link[answer.item]]
            learner.evidence[variable] = learning_step(
                learner.evidence[variable], bkt.learn, bkt.forget
            )
    if assessing:
        observe(tables.assessor, learner.evidence, True)
        assess(tables, result, False)
    round_as_stored(learner)


@kernel
def complete_records(tables: Tables, entry: Row, result: Row, updates: Rows, room: Bytes) -> None:
    """Fill in what only the belief can say, by a read. `room` holds the state meanwhile."""
    read_now(tables, 0.0, 0, result, updates, room)
    result.recommends = not entry.flags & BACKFILL
