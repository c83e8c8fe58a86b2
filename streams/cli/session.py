"""Running a command's work against Kafka and Redis."""

import logging
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from kst_core.errors import TutorError

if TYPE_CHECKING:
    from streams.system import Mend, System


def connected[T](
    work: Callable[[System], Awaitable[T]], create: bool = True, mend: Mend | None = None
) -> T:
    import uvloop

    from streams.settings import load_settings
    from streams.system import OUTAGES, connect

    async def run() -> T:
        async with connect(load_settings(), create, mend) as system:
            return await work(system)

    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # what matters is raised
    try:
        return uvloop.run(run())
    except BrokenPipeError:
        raise
    except OUTAGES as error:
        raise TutorError(f"Kafka or Redis failed ({error!r}); it is safe to try again") from None
