"""Commands that run until they are stopped."""

import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from kst_core.errors import TutorError

app = typer.Typer()


@app.command()
def stack(
    folder: Annotated[Path, typer.Option("--dir", help="Where the data and the env file go.")],
) -> None:
    """Run a local Kafka and Redis on free loopback ports until interrupted."""
    from streams.local.stack import local_stack

    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda *_: sys.exit(0))
    with local_stack(folder) as running:
        typer.echo(f"Ready. In another shell: export $(cat {folder / 'env'})", err=True)
        while True:
            for server in running.kafka, running.redis:
                if server.exit_code is not None:
                    raise TutorError(f"{server.name} stopped. Its log ends:\n{server.log_tail()}")
            time.sleep(0.5)


@app.command()
def worker() -> None:
    """Run the tutor. Start more copies to scale out."""
    import uvloop

    from streams.app import run_worker
    from streams.logs import configure_logging
    from streams.settings import load_settings

    configure_logging()
    uvloop.run(run_worker(load_settings()))
