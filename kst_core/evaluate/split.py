"""Dividing learners by their ids alone, so that no division depends on who else is in the log."""

from hashlib import blake2b

import numpy as np

from kst_core.answers import Answers
from kst_core.compiled.jit import Bools, Ints

_HELD_OUT_ONE_IN = 5


def learner_hash(learner_id: str, seed: int = 0) -> int:
    """A 64-bit number that is as good as random, and always the same for a learner."""
    return int.from_bytes(blake2b(f"{seed}:{learner_id}".encode(), digest_size=8).digest())


def held_out(answers: Answers) -> Bools:
    """Which answers come from the fifth of learners that no refit ever trains on."""
    aside = [learner_hash(learner) % _HELD_OUT_ONE_IN == 0 for learner in answers.learner_ids]
    return np.array(aside, bool)[answers.learner]


def places(answers: Answers, seed: int) -> Ints:
    """For each answer, its learner's place (from 0) in a shuffle of those who have answers."""
    present, learner = np.unique(answers.learner, return_inverse=True)
    hashes = np.array(
        [learner_hash(answers.learner_ids[n], seed) for n in present.tolist()], np.uint64
    )
    return hashes.argsort().argsort().astype(np.int32)[learner]


def count_learners(answers: Answers) -> int:
    """How many learners have answers."""
    return int(np.count_nonzero(answers.learner[1:] != answers.learner[:-1])) + (len(answers) > 0)
