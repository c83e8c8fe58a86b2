"""The real `purge`, which first saves for the checker what it is about to drop from the log.

With TRAP set to "<signal> <step>", it sends itself that signal at that step.
"""

import os
import pickle
import signal
import sys
from pathlib import Path

from aiokafka import AIOKafkaProducer

from streams.archive import purge, writer
from streams.cli.main import main
from tests.traces import Kept, whole_topic

STEPS = ("appending", "copying", "copied", "trimming the log", "log trimmed", "noting")
passed = []


def reach(step):
    name, _, wanted = os.environ.get("TRAP", "").partition(" ")
    passed.append(step)
    if step == wanted and passed.count(step) == (1 if step == "noting" else 2):
        os.kill(os.getpid(), signal.Signals[name])


def save(topic, partition, end):
    kafka = {"bootstrap.servers": os.environ["KST_TUTOR_KAFKA"], "log_level": 0}
    saved = [Kept.of(m) for m in whole_topic(kafka, topic, [partition]) if m.offset() < end]
    name = f"{partition}-{end}-{os.getpid()}.pickle"
    Path(os.environ["DROPPED"], name).write_bytes(pickle.dumps(saved))


def install():
    commit, rewrite = AIOKafkaProducer.commit_transaction, writer.Writer.rewrite
    drop, trim, note = writer.Writer._drop_before, purge.trim, purge.rewrite_append_only_files
    copying = []

    async def trapped_commit(self):
        reach("copying" if copying else "appending")
        await commit(self)

    async def trapped_rewrite(self, *arguments):
        copying.append(True)
        await rewrite(self, *arguments)
        copying.clear()

    async def trapped_drop(self, offset):
        reach("copied")
        await drop(self, offset)

    async def trapped_trim(client, topic, partition, end):
        save(topic, partition, end)
        reach("trimming the log")
        await trim(client, topic, partition, end)
        reach("log trimmed")

    async def trapped_note(client):
        reach("noting")
        await note(client)

    AIOKafkaProducer.commit_transaction, writer.Writer.rewrite = trapped_commit, trapped_rewrite
    writer.Writer._drop_before, purge.trim = trapped_drop, trapped_trim
    purge.rewrite_append_only_files = trapped_note


if __name__ == "__main__":
    install()
    sys.argv[1:] = ["purge"]
    main()
