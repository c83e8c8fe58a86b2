"""What a counted answer does to a learner's traces, in the stream and in a fit's replay."""

from kst_core.bkt.update import Tracer, advance, logistic, weigh
from kst_core.jit import Floats, kernel
from kst_core.layout import ItemMap
from kst_core.learner import MASTERED, RECENT, Learner, touch


@kernel
def trace_answer(
    tracer: Tracer,
    items: ItemMap,
    learner: Learner,
    item: int,
    group: int,
    right: bool,
    updates: Floats,
) -> None:
    """Count the answer, and give each of the item's skills the BKT update.

    Each skill's row of `updates` gets its attempts, mastery before and after, and mastered.
    """
    header = learner.header[0]
    header.answers += 1
    for n in range(RECENT - 1, 0, -1):
        header.recent[n] = header.recent[n - 1]
    header.recent[0] = item

    first = items.first_link[item]
    for link in range(first, items.first_link[item + 1]):
        skill, bkt = items.skill[link], tracer.links[link]
        trace = learner.traces[skill]
        if touch(learner, skill):
            trace.mastery = tracer.init[group, skill]
        before = trace.mastery
        trace.mastery = advance(before + weigh(right, bkt.guess, bkt.slip), bkt.learn, bkt.forget)
        trace.attempts += 1
        trace.last = header.answers
        trace.misses = 0 if right else min(trace.misses + 1, 255)
        if trace.mastery < tracer.threshold:
            learner.flags[skill] &= ~MASTERED
        elif right:
            learner.flags[skill] |= MASTERED
        update = updates[link - first]
        update[0], update[1], update[2] = trace.attempts, logistic(before), logistic(trace.mastery)
        update[3] = learner.flags[skill] & MASTERED
