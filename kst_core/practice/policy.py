"""The practice policy: what to learn, review or check next."""

from typing import NamedTuple

from kst_core.belief.knowledge import Belief
from kst_core.compiled.jit import Ints, kernel
from kst_core.practice.checks import missing_prerequisites, rank_easier_work, rank_spot_checks
from kst_core.practice.curriculum import (
    CHANGE_OF_SKILL,
    CONFIRM,
    DOUBTED,
    IN_PROGRESS,
    NEW,
    NEW_SKILL,
    NO_FIT_ITEM,
    ON_REST,
    PROBE,
    REVIEW,
    REVIEW_LATER,
    REVIEW_NOW,
    STARTED,
    WAITING,
    Curriculum,
)
from kst_core.practice.items import (
    REPEAT,
    RESTING,
    SKIPPED,
    SOUND,
    UNFIT,
    Request,
    has_fit_item,
    offer,
)
from kst_core.practice.ready import NO_ITEMS, find_ready, has_goal
from kst_core.practice.status import answers_since, had_to_learn, tries_at
from kst_core.predict.layer import Predictor
from kst_core.ranking import Rank, clear, enter, has_room_for
from kst_core.state.fields import (
    DUE,
    GOAL,
    INFERRED,
    MASTERED,
    RECENT,
    STRUGGLING,
    TOUCHED,
    Learner,
    status_of,
)
from kst_core.structure.prerequisites import SUPPORTED

_LIKELY = 0.5  # a skill that is likelier known than this is tried, or passed on the way to a goal


class Choice(NamedTuple):
    """`reason` indexes REASONS. `finished`: nothing of the goal is left to learn or to check."""

    reason: int
    finished: bool


@kernel
def choose(
    curriculum: Curriculum,
    belief: Belief,
    predictor: Predictor,
    learner: Learner,
    group: int,
    ready: int,
    ranked: Ints,
) -> Choice:
    """Put the best items in `ranked`, which comes filled with −1 and stays so if there is none.

    `ready` is what `judge_open` has just returned.
    """
    planner, skills = curriculum.planner, curriculum.skills
    with_goal = has_goal(learner.flags)
    clear(skills)

    # 1. The skills to learn.
    if with_goal:
        ready = _find_ready_for_goal(curriculum, belief, learner)
    for n in range(ready):
        rank, reason = _rank_ready(curriculum, belief, learner, planner.queue[n])
        if has_room_for(skills, rank):
            if not has_fit_item(curriculum.pools, planner.status, learner, planner.queue[n]):
                rank = Rank(NO_FIT_ITEM, rank.score)
            if has_room_for(skills, rank):
                enter(skills, rank, planner.queue[n], reason)

    # 2. If the skill in hand is not being learned, easier work. If none is left, a spot check.
    finished = False
    if ready:
        rank_easier_work(curriculum, belief, learner, with_goal)
    else:
        finished = not rank_spot_checks(curriculum, belief, learner, with_goal)

    # 3. The reviews, and then items for the best of all these skills.
    _rank_reviews(curriculum, belief, learner)
    return Choice(_rank_items(curriculum, predictor, learner, group, ranked), finished)


@kernel
def _find_ready_for_goal(curriculum: Curriculum, belief: Belief, learner: Learner) -> int:
    """Start at the goal: a prerequisite is passed until the answers speak against it."""
    for skill in range(len(belief.skills)):
        if status_of(learner, skill) < INFERRED and not learner.flags[skill] & GOAL:
            needed = curriculum.settings.inferred_from if tries_at(learner, skill) else _LIKELY
            curriculum.planner.earned[skill] = SUPPORTED * (belief.skills[skill].now >= needed)
    return find_ready(curriculum.planner, learner.flags, True)


@kernel
def _rank_ready(
    curriculum: Curriculum, belief: Belief, learner: Learner, skill: int
) -> tuple[Rank, int]:
    """One topic at a time: the skill last worked on comes first.

    The best new skill is early in the course, surely not known, and has sure prerequisites.
    A struggling learner gets a rest from a skill after each stint of `struggling_after` tries.
    A skill that seems just learned waits, so that the answers which confirm it are also a review.
    """
    settings, tries = curriculum.settings, tries_at(learner, skill)
    if not tries:
        known = belief.skills[skill].now
        score = curriculum.order[skill] + known + missing_prerequisites(belief, skill) / 2
        return Rank(NEW, score), PROBE if known >= _LIKELY else NEW_SKILL
    since, stint = answers_since(learner, skill), settings.struggling_after
    if status_of(learner, skill) == STRUGGLING and tries % stint == 0 and since < stint:
        return Rank(ON_REST, float(-since)), IN_PROGRESS
    likely = belief.skills[skill].then >= settings.move_on_from and not learner.traces[skill].misses
    if likely and had_to_learn(learner, skill) and since < settings.come_back_after:
        return Rank(WAITING, float(-since)), IN_PROGRESS
    return Rank(STARTED, float(since)), IN_PROGRESS


@kernel
def _rank_reviews(curriculum: Curriculum, belief: Belief, learner: Learner) -> None:
    """Shortlist the due skills, the least sure first. They take every `review_every`th question.

    A known skill that has just been missed in practice is asked again at once.
    """
    header, every = learner.header[0], curriculum.settings.review_every
    tier = REVIEW_NOW if header.answers % every == every - 1 else REVIEW_LATER
    for skill in range(len(belief.skills)):
        status = status_of(learner, skill)
        if status < INFERRED or status == MASTERED or not learner.flags[skill] & TOUCHED:
            continue
        missed = learner.traces[skill].misses > 0 and answers_since(learner, skill) < RECENT
        if (status == DUE or missed) and not curriculum.planner.kinds[skill] & NO_ITEMS:
            rank = Rank(DOUBTED if missed else tier, belief.skills[skill].now)
            if has_room_for(curriculum.skills, rank):
                enter(curriculum.skills, rank, skill, REVIEW if status == DUE else CONFIRM)


@kernel
def _rank_items(
    curriculum: Curriculum, predictor: Predictor, learner: Learner, group: int, ranked: Ints
) -> int:
    """Offer items of the shortlisted skills, and return the reason for the best.

    Each skill gives one flawless item, and more if there are fewer skills than places.
    """
    skills, offers, each, resting = curriculum.skills, curriculum.offers, 1, False
    clear(offers)
    for n in range(1, len(offers)):
        each += skills[n].entry < 0
    for n in range(len(skills)):
        skill = skills[n].entry
        if skill >= 0:
            resting |= skills[n].tier == ON_REST and skills[n].score == 0
            request = Request(
                skill,
                RESTING if skills[n].tier == ON_REST else SOUND,
                easier=status_of(learner, skill) == STRUGGLING,
                reason=skills[n].reason,
                enough=each,
            )
            if has_room_for(offers, Rank(SOUND, 0.0)):
                offer(
                    curriculum.pools,
                    curriculum.settings,
                    curriculum.planner.status,
                    predictor,
                    learner,
                    group,
                    request,
                    offers,
                )

    # The item just answered is no alternative to a sound one, and nor is an unfit item.
    for n in range(len(offers)):
        if not n or offers[n].tier < (SKIPPED if offers[0].tier >= UNFIT else REPEAT):
            ranked[n] = offers[n].entry
    if resting and offers[0].tier == SOUND and offers[0].reason in (NEW_SKILL, IN_PROGRESS, PROBE):
        return CHANGE_OF_SKILL
    return int(offers[0].reason)
