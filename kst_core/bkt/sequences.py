"""A log as sequences: one learner's answers on one skill."""

from dataclasses import dataclass

import numpy as np

from kst_core.answers import Answers
from kst_core.bkt.design import Design
from kst_core.bkt.expect import Text
from kst_core.bkt.scan import Indexes, deal, merge, write_words
from kst_core.course import Course
from kst_core.jit import Bools, Ints
from kst_core.layout import ints

_CURSOR = np.dtype([("answer", "i8"), ("sequence", "i8"), ("learner", "i8")])
_SLOT = np.dtype([("digest", "u8"), ("position", "i8")])
_SEQUENCE = np.dtype([("stop", "i8"), ("weight", "f8"), ("init", "i4"), ("ended", "?")], align=True)

_LONGEST_WORD = 8  # a word's probability, at 1e-13 an answer, must not underflow
_WORD_COST = 1.5  # of a word in the dictionary, in steps of the pass


@dataclass(frozen=True)
class Sequences:
    """Sorted by skill, then by learner. A link is one skill of one item.

    Attributes:
        codes: (answers to links,) 2·link + correct.
        first: (sequences + 1,) sequence n is `codes[first[n]:first[n + 1]]`.
        learner: (sequences,)
        of_skill: skill s has the sequences `of_skill[s]:of_skill[s + 1]`.
        links: for each skill, its answered links and their items' indexes.
        symbol: (2·links,) scratch: the symbol for each code.
    """

    codes: Ints
    first: Indexes
    learner: Ints
    of_skill: list[int]
    links: list[list[tuple[int, int]]]
    symbol: Ints

    def span(self, skill: int) -> slice:
        return slice(self.of_skill[skill], self.of_skill[skill + 1])

    def text(
        self, chosen: Indexes, links: Indexes | slice, design: Design, init: Ints, ended: Bools
    ) -> Text:
        """The distinct ones of the chosen sequences. `links` are those of the design's items."""
        classes = design.classes
        self.symbol.reshape(-1, 2)[links] = 2 * np.array(design.class_of)[:, None] + (0, 1)
        table = np.zeros(1 << (3 * len(chosen) // 2).bit_length(), _SLOT)
        weight, tag = np.zeros(len(chosen)), (2 * init + ended).astype(np.int32)
        answers = merge(self.codes, self.first, self.symbol, chosen, tag, table, weight)
        distinct = weight.nonzero()[0]
        chosen, symbols = chosen[distinct], 2 * len(classes)
        size = _word_size(symbols, answers)
        rows = np.empty(len(distinct), _SEQUENCE)
        rows["stop"] = ((self.first[chosen + 1] - self.first[chosen] + size - 1) // size).cumsum()
        rows["weight"], rows["init"], rows["ended"] = (
            column[distinct] for column in (weight, init, ended)
        )
        words = np.empty(rows["stop"][-1], np.int32)
        write_words(self.codes, self.first, self.symbol, chosen, symbols, size, words)
        return Text(classes, words, rows)


def _word_size(symbols: int, answers: int) -> int:
    """Longer words mean fewer steps but a larger dictionary."""
    size = 1
    while size < _LONGEST_WORD and (
        _WORD_COST * symbols ** (size + 1) < min(answers / size - answers / (size + 1), 2048)
    ):
        size += 1
    return size


def split_by_skill(course: Course, answers: Answers) -> Sequences:
    index = {skill.id: n for n, skill in enumerate(course.skills)}
    items = course.all_items
    link_skill = [index[skill] for item in items for skill in item.skills]
    first_link = ints(np.cumsum([0, *(len(item.skills) for item in items)]))
    columns = (
        np.ascontiguousarray(answers.learner, np.int32),
        np.ascontiguousarray(answers.item, np.int32),
        np.ascontiguousarray(answers.correct, bool),
    )
    log = (*columns, first_link, ints(link_skill))

    answered = np.zeros(len(items), bool)
    answered[answers.item] = True
    links: list[list[tuple[int, int]]] = [[] for _ in index]
    bounds = first_link.tolist()
    for item in answered.nonzero()[0].tolist():
        for link in range(bounds[item], bounds[item + 1]):
            links[link_skill[link]].append((link, item))

    cursors = np.zeros(len(index), _CURSOR)
    cursors["learner"] = -1
    deal(*log, cursors, ints([]), np.empty(0, np.intp), ints([]))
    of_answers, of_skill = (np.cumsum([0, *cursors[name]]) for name in ("answer", "sequence"))
    cursors["answer"], cursors["sequence"], cursors["learner"] = of_answers[:-1], of_skill[:-1], -1
    codes, learner = np.empty(of_answers[-1], np.int32), np.empty(of_skill[-1], np.int32)
    first = np.full(len(learner) + 1, len(codes), np.intp)
    deal(*log, cursors, codes, first, learner)
    symbol = np.empty(2 * len(link_skill), np.int32)
    return Sequences(codes, first, learner, of_skill.tolist(), links, symbol)
