"""Which of a skill's items to offer: fit for the learner, fresh, and of suitable difficulty."""

import math
from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from kst_core.bkt.update import logit
from kst_core.compiled.box import by_pointer
from kst_core.compiled.jit import Bytes, Floats, Ints, Rows, kernel
from kst_core.course import Course, Practice
from kst_core.practice.allowed import Allowance, build_allowance, is_barred, is_open, skip_rank
from kst_core.practice.ready import READY
from kst_core.predict.layer import Predictor, predict
from kst_core.ranking import Rank, enter, has_room_for
from kst_core.remembered import remembered
from kst_core.state.fields import NO_ITEM, RECENT, TOUCHED, Learner, blank_learner
from kst_core.structure.layout import ItemMap, Layout, ints
from kst_core.structure.prerequisites import HELD

PROBES = 12  # the most items looked at in one pool

# The tiers of an offer, best first. The first two are its skill's: one to be asked now, and one
# from which the learner rests. The next two are the same for the item that was just answered. All
# four come again for each skill of the item that the learner is not ready for.
SOUND, RESTING, REPEAT, RESTING_REPEAT, UNFIT = range(5)
SKIPPED = 1000  # worse than all those

_EASIER = 1.0  # log-odds above the usual target, for a learner who is struggling

# Within a tier, an item's score is the sum of those of these that apply.
_SECOND = 1.0  # the same skill has a flawless item already
_SEEN = 2.0  # it was answered lately: times 1 for the oldest of the recent items, 2 for the next, …

SLOT = np.dtype([("item", "i8"), ("ease", "f8")])


class ItemPools(NamedTuple):
    """Each skill's items, hardest first.

    A skill's first pool holds all its items. Where those are too many to look through and need
    different skills, each set of skills has a further pool, so that a fit item is never missed.

    Attributes:
        first_pool: (skills + 1,) skill s has the pools `first_pool[s]:first_pool[s + 1]`.
        first_slot: (pools + 1,) likewise, each pool's slots.
        slots: SLOT rows. `ease` is the log-odds that a new learner answers right.
        target: the setting `target_p_correct`, as log-odds.
        next_step: (items,) the step that follows each in its problem, or NO_ITEM.
    """

    first_pool: Ints
    first_slot: Ints
    slots: Rows
    items: ItemMap
    target: float
    next_step: Ints
    allowance: Allowance


class Request(NamedTuple):
    """A skill whose items are to be offered.

    Attributes:
        tier: SOUND or RESTING.
        easier: whether to aim at easier items than usual.
        reason: the index of the reason to give for them.
        enough: how many flawless items to look for.
    """

    skill: int
    tier: int
    easier: bool
    reason: int
    enough: int


def build_item_pools(course: Course, layout: Layout, predictor: Predictor) -> ItemPools:
    ease = np.zeros(layout.current_items)
    _measure_ease(by_pointer(predictor), by_pointer(blank_learner(len(layout.variables))), 0, ease)
    first_pool, first_slot, items = _pools(layout)
    pool = np.arange(len(first_slot) - 1).repeat(np.diff(first_slot))
    slots = np.zeros(len(items), SLOT)
    slots["item"] = items[np.lexsort((ease[items], pool))]
    slots["ease"] = ease[slots["item"]]
    target = log_odds_of(course.practice.target_p_correct)
    next_step = np.full(len(layout.items), NO_ITEM)
    for steps in layout.problems.values():
        next_step[steps[:-1]] = steps[1:]
    allowance = build_allowance(layout)
    return ItemPools(
        first_pool, first_slot, slots, layout.item_map, target, ints(next_step), allowance
    )


@remembered
def _pools(layout: Layout) -> tuple[Ints, Ints, Ints]:
    """`first_pool`, `first_slot` and the slots' items, ascending within a pool.

    A problem stands in the pools of all its steps' skills, as its first step.
    """
    by_skill: dict[str, list[int]] = {skill: [] for skill in layout.skill_ids}
    for item in layout.openers:
        steps = layout.problems.get(item, [item])
        for skill in dict.fromkeys(s for step in steps for s in layout.items[step].skills):
            by_skill[skill].append(item)

    variables = layout.item_map.variable.tolist()
    pools: list[list[int]] = []
    first_pool = [0]
    for items in by_skill.values():
        by_variable = defaultdict(list)
        for item in items:
            by_variable[variables[item]].append(item)
        if items:
            pools.append(items)
        if len(items) > PROBES and len(by_variable) > 1:  # the skill alone comes before any set
            pools += [by_variable[variable] for variable in sorted(by_variable)]
        first_pool.append(len(pools))
    first_slot = np.cumsum([0, *map(len, pools)])
    return ints(first_pool), ints(first_slot), ints([item for pool in pools for item in pool])


def log_odds_of(setting: float) -> float:
    """The complement is taken in decimal, so that 0.7 gives exactly log(0.7 / 0.3)."""
    return math.log(setting / float(1 - Decimal(str(setting))))


@kernel
def _log_odds_right(predictor: Predictor, learner: Learner, item: int, group: int) -> float:
    return logit(predict(predictor, learner, item, group), 1e-9)


@kernel
def _measure_ease(predictor: Predictor, newcomer: Learner, group: int, ease: Floats) -> None:
    for item in range(len(ease)):
        ease[item] = _log_odds_right(predictor, newcomer, item, group)


@kernel
def offer(
    pools: ItemPools,
    settings: Practice,
    status: Bytes,
    predictor: Predictor,
    learner: Learner,
    group: int,
    request: Request,
    offers: Rows,
) -> None:
    """Enter a skill's items in the ranking `offers`, those of suitable difficulty first."""
    skill, band = request.skill, settings.difficulty_band
    attempts = learner.traces[skill].attempts if learner.flags[skill] & TOUCHED else 0
    turn = int(np.int64(learner.header[0].seed) + attempts)  # learners start at different items
    flawless = 0
    for pool in range(pools.first_pool[skill], pools.first_pool[skill + 1]):
        slots = pools.slots[pools.first_slot[pool] : pools.first_slot[pool + 1]]
        if pool > pools.first_pool[skill]:  # its items need the same skills, so one speaks for all
            at_best = Rank(UNFIT * _count_unready(pools.items, status, slots[0].item), 0.0)
            if not has_room_for(offers, at_best):
                continue
        low, high = 0, len(slots)
        if slots[high - 1].ease - slots[0].ease > band:
            middle = slots[high // 2]
            ability = _log_odds_right(predictor, learner, middle.item, group) - middle.ease
            low, high = _band_around(slots, pools.target + _EASIER * request.easier - ability, band)
        probes = 0
        for n in range(len(slots)):
            item = slots[_nth(n, turn, low, high, len(slots))].item
            if is_barred(pools.allowance, learner, item):
                continue
            lately = skip_rank(pools.allowance, learner, item)
            if lately > 0:
                enter(offers, Rank(SKIPPED, float(lately)), item, request.reason)
                continue
            if probes == PROBES:
                break
            probes += 1
            unready, age = _count_unready(pools.items, status, item), _age(learner.header, item)
            tier = request.tier + REPEAT * (age == 0) + UNFIT * unready
            score = _SEEN * (RECENT - age) if age else 0.0
            score += _SECOND * (flawless > 0)
            if has_room_for(offers, Rank(tier, score)):
                enter(offers, Rank(tier, score), item, request.reason)
            flawless += not unready and age == RECENT
            if flawless == request.enough:
                return


@kernel
def typical_p_correct(
    pools: ItemPools, predictor: Predictor, learner: Learner, skill: int, group: int
) -> float:
    """The mean over a hard, a middling and an easy item of the skill. 1 if it has none."""
    if skill + 1 >= len(pools.first_pool) or pools.first_pool[skill] == pools.first_pool[skill + 1]:
        return 1.0
    pool, total = pools.first_pool[skill], 0.0
    slots = pools.slots[pools.first_slot[pool] : pools.first_slot[pool + 1]]
    for sixths in 1, 3, 5:
        total += predict(predictor, learner, slots[sixths * len(slots) // 6].item, group)
    return total / 3


@kernel
def has_open_item(pools: ItemPools, learner: Learner, skill: int) -> bool:
    """Whether some item of the skill is neither filtered out nor skipped."""
    pool = pools.first_pool[skill]
    if pool < pools.first_pool[skill + 1]:
        for slot in range(pools.first_slot[pool], pools.first_slot[pool + 1]):
            if is_open(pools.allowance, learner, pools.slots[slot].item):
                return True
    return False


@kernel
def has_fit_item(pools: ItemPools, status: Bytes, learner: Learner, skill: int) -> bool:
    """Whether the learner is ready for all the skills of some item of this one."""
    if learner.header[0].skips and not has_open_item(pools, learner, skill):
        return False
    for pool in range(pools.first_pool[skill], pools.first_pool[skill + 1]):
        if not _count_unready(pools.items, status, pools.slots[pools.first_slot[pool]].item):
            return True
    return False


@kernel
def _band_around(slots: Rows, ease: float, band: float) -> tuple[int, int]:
    """The slots within `band` of the one that is nearest to this ease."""
    at = min(_count_below(slots, ease), len(slots) - 1)
    if at and ease - slots[at - 1].ease < slots[at].ease - ease:
        at -= 1
    return _count_below(slots, slots[at].ease - band), _count_below(slots, slots[at].ease + band)


@kernel
def _count_below(slots: Rows, ease: float) -> int:
    low, high = 0, len(slots)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if slots[middle].ease < ease else (low, middle)
    return low


@kernel
def _nth(n: int, turn: int, low: int, high: int, size: int) -> int:
    """The nth slot to try: round the band from `turn`, then outward on both sides.

    With 7 slots, the band 2:5 and turn 1, the order is 3, 4, 2, then 5, 1, 6, 0.
    """
    if n < high - low:
        return low + (turn + n) % (high - low)
    n -= high - low
    if n < 2 * min(low, size - high):
        return low - 1 - n // 2 if n % 2 else high + n // 2
    return high + n - low if low < size - high else low - 1 - n + size - high


@kernel
def _count_unready(items: ItemMap, status: Bytes, item: int) -> int:
    """How many of the item's skills are neither held nor ready."""
    count = 0
    for link in range(items.first_link[item], items.first_link[item + 1]):
        skill = status[items.skill[link]]
        count += skill != HELD and not skill & READY
    return count


@kernel
def _age(header: Rows, item: int) -> int:
    """How many answers ago the item was answered, from 0. RECENT if it is not a recent one."""
    for age in range(RECENT):
        if header[0].recent[age] == item:
            return age
    return RECENT
