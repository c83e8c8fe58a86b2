"""The real worker, with a trap that the fault suite can set at each step of a batch.

On SIGUSR1 it reads "<signal> <step>" from the file named by TRAP_FILE, and sends itself that signal
when a batch next reaches that step. SABOTAGE switches a safeguard off, to prove the checker.
"""

import os
import signal
from pathlib import Path

from streams.cli.main import main
from streams.kafka.publisher import Publisher
from streams.store.connection import Session
from streams.store.transaction import Transaction

STEPS = ("read", "computed", "half published", "published", "half committed", "committed")
trap = {}


def set_trap(*_):
    name, step = Path(os.environ["TRAP_FILE"]).read_text().split(" ", 1)
    trap[step] = signal.Signals[name]


def reach(step):
    if step in trap:
        Path(os.environ["TRAP_FILE"]).unlink()
        os.kill(os.getpid(), trap.pop(step))


def install():
    read, commit = Transaction.read, Transaction.commit
    send, call = Publisher.drain, Session.call

    async def trapped_read(self, queries):
        snapshots = await read(self, queries)
        if os.environ.get("SABOTAGE") == "deduplication":
            self.learners.seen.clear()
        if any(query.learner_ids for query in queries):
            reach("read")
        return snapshots

    async def trapped_send(self, outbox):
        if any(topic.endswith(".mastery") for topic, _ in outbox):
            reach("computed")
            if "half published" in trap:
                await send(self, {to: messages[:1] for to, messages in outbox.items()})
                reach("half published")
        return await send(self, outbox)

    async def trapped_commit(self, commits):
        if os.environ.get("SABOTAGE") == "offset check":
            await self.session.call(("UNWATCH",))
        if not any(one.entries for one in commits):
            return await commit(self, commits)
        reach("published")
        written = await commit(self, commits)
        reach("committed")
        return written

    async def trapped_call(self, *commands):
        if commands[-1] == ("EXEC",) and "half committed" in trap:  # Redis has queued the writes
            await call(self, *commands[:-1])
            reach("half committed")
            commands = commands[-1:]
        return await call(self, *commands)

    Transaction.read, Publisher.drain = trapped_read, trapped_send
    Transaction.commit, Session.call = trapped_commit, trapped_call
    signal.signal(signal.SIGUSR1, set_trap)


if __name__ == "__main__":
    install()
    main()
