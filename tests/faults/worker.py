"""The real worker, with a trap that the fault suite can set at each step of a batch.

On SIGUSR1 it reads "<signal> <step>" from the file named by TRAP_FILE, and sends itself that signal
when a batch next reaches that step. SABOTAGE switches a safeguard off, to prove the checker.
"""

import os
import signal
from pathlib import Path

from streams.cli.main import main
from streams.kafka.publisher import Publisher
from streams.store import store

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
    read, send, commit = store.Store.read, Publisher.send, store.Store.commit

    async def trapped_read(self, queries):
        snapshots = await read(self, queries)
        if os.environ.get("SABOTAGE") == "deduplication":
            for snapshot in snapshots:
                snapshot.learners.seen.clear()
        if any(query.events for query in queries):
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
        if not any(one.entries for one in commits):
            return await commit(self, commits)
        reach("published")
        if "half committed" in trap:
            await commit(self, commits[: len(commits) // 2])
            reach("half committed")
        written = await commit(self, commits)
        reach("committed")
        return written

    store.Store.read, Publisher.send, store.Store.commit = (
        trapped_read,
        trapped_send,
        trapped_commit,
    )
    if os.environ.get("SABOTAGE") == "offset check":
        fence = "~= ARGV[1] then return 0 end"
        assert fence in store.COMMIT.text
        store.COMMIT = store.Script(store.COMMIT.body.replace(fence, "~= ARGV[1] then end"))
    signal.signal(signal.SIGUSR1, set_trap)


if __name__ == "__main__":
    install()
    main()
