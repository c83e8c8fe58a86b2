"""From a transition's numbers to the records that subscribers read."""

from base64 import b64encode

from kst_core.events import Event, Rejection
from kst_core.learner import ASSESSMENT, COMPLETE, GOAL, NO_ITEM
from kst_core.model import Model
from kst_core.practice.choose import REASONS
from kst_core.records import (
    Convergence,
    Ending,
    Erased,
    GoalMastered,
    Phase,
    Recommendation,
    Record,
    Rejected,
)
from kst_core.transition import BACKFILL, COUNTED, RIGHT, Outcome

ORIGINAL_BYTES = 64 * 1024
PHASES: tuple[Phase, ...] = ("assessment", "practice", "complete")
ENDINGS: tuple[Ending, ...] = ("converged", "question_cap", "exhausted")


def outcome(
    model: Model, event: Event, name: str, bits: int, item: int, made: Outcome, out: list[Record]
) -> None:
    """Append the records for a transition that has just run. Their ids begin with `name`."""
    _, seq, p_correct, ending, completed, _, _, _, _ = made
    if bits & COUNTED:
        answered = model.layout.items[item]
        for n, skill in enumerate(answered.skills):
            attempts, before, mastery, mastered, marginal = model.tables.updates[n].tolist()
            out.append(
                {
                    "type": "mastery",
                    "id": f"{name}-m{n}",
                    "event_id": event.event_id,
                    "learner_id": event.learner_id,
                    "course_id": model.course.id,
                    "seq": seq,
                    "model_version": model.version,
                    "item_id": answered.id,
                    "skill_id": skill,
                    "correct": bits & RIGHT != 0,
                    "occurred_at": event.occurred_at,
                    "attempts": int(attempts),
                    "p_correct": p_correct,
                    "mastery_before": before,
                    "mastery": mastery,
                    "mastered": mastered != 0,
                    "kst_probability": marginal,
                }
            )
    if ending:
        out.append(_convergence(model, event, name, seq, ENDINGS[ending - 1]))
    if completed:
        out.append(_goal_mastered(model, event, name, seq))
    if not bits & BACKFILL:
        out.append(recommendation(model, event, name, made))


def recommendation(model: Model, event: Event, name: str, made: Outcome) -> Recommendation:
    _, seq, _, _, _, phase, score, reason, ranked = made
    item_ids = model.layout.item_ids
    items = [item_ids[item] for item in ranked if item != NO_ITEM]
    if phase == ASSESSMENT:
        why: str = model.course.assessment.policy
    else:
        why = "complete" if phase == COMPLETE else REASONS[reason]
    return {
        "type": "recommendation",
        "id": name + "-r",
        "event_id": event.event_id,
        "learner_id": event.learner_id,
        "course_id": model.course.id,
        "seq": seq,
        "model_version": model.version,
        "phase": PHASES[phase],
        "item_id": items[0] if items else None,
        "score": score if items else None,
        "reason": why,
        "alternatives": items[1:],
    }


def _convergence(model: Model, event: Event, name: str, seq: int, reason: Ending) -> Convergence:
    skill_ids = model.layout.skill_ids
    questions, probability, entropy = model.tables.placement.tolist()
    state = model.tables.assessor.state[: len(skill_ids)].nonzero()[0].tolist()
    inner, outer = model.structure.fringes(state)
    return {
        "type": "convergence",
        "id": name + "-c",
        "event_id": event.event_id,
        "learner_id": event.learner_id,
        "course_id": model.course.id,
        "seq": seq,
        "model_version": model.version,
        "reason": reason,
        "questions": int(questions),
        "probability": probability,
        "state": [skill_ids[skill] for skill in state],
        "entropy": entropy,
        "inner_fringe": [skill_ids[skill] for skill in inner],
        "outer_fringe": [skill_ids[skill] for skill in outer],
    }


def _goal_mastered(model: Model, event: Event, name: str, seq: int) -> GoalMastered:
    goal = model.skills_where(model.tables.learner.flags & GOAL != 0)
    return {
        "type": "goal_mastered",
        "id": name + "-g",
        "event_id": event.event_id,
        "learner_id": event.learner_id,
        "course_id": model.course.id,
        "seq": seq,
        "model_version": model.version,
        "goal": goal or list(model.layout.skill_ids),
    }


def erased(event: Event, name: str) -> Erased:
    return {
        "type": "erased",
        "id": name + "-e",
        "event_id": event.event_id,
        "learner_id": event.learner_id,
    }


def rejected(partition: int, offset: int, value: bytes, why: Rejection) -> Rejected:
    return {
        "type": "rejected",
        "id": f"rejected-{partition}-{offset}",
        "reason": why.reason,
        "message": str(why),
        "partition": partition,
        "offset": offset,
        "original": b64encode(value[:ORIGINAL_BYTES]).decode(),
    }
