"""A log's way through the engine, with no servers."""

from collections.abc import Iterator

from kst_core.engine import outputs
from kst_core.engine.model import Model
from kst_core.engine.step import Learners, step
from kst_core.events import EventColumns
from kst_core.files.logs.log import Log
from kst_core.records import encode


def trace_log(log: Log, model: Model, history: bool = False) -> Iterator[tuple[int, list[bytes]]]:
    """How many answers are done, and the encoded records of the latest ones.

    A rejection is reported as if the log were partition 0.
    """
    models, learners, done = {model.id: model}, Learners(), 0
    log.narrow_to(model.item_numbers)
    for events in log.records(model.id, history):
        result = step(models, learners, EventColumns.of(events))
        learners.seen.clear()  # the reader has dropped repeated ids already
        lines = outputs.in_order(
            [(table.events, table.encoded()) for table in outputs.tables(result)]
        )
        for n, why in result.rejected.items():
            lines.append(encode(outputs.rejected(0, done + n, encode(events[n]), why)))
        done += len(events)
        yield done, lines
