import json
import subprocess
import sys

CARELESS = """
import asyncio, logging, pathlib, sys, threading, warnings
import mode.timers, redis
from aiokafka.errors import GroupCoordinatorNotAvailableError as NewCluster
from streams.telemetry.logs import configure_logging

configure_logging()
secret, ours = sys.argv[1], logging.getLogger("streams.test")

def fail(*_):
    try:
        {}[secret]
    except KeyError as error:
        raise ValueError(secret) from error

async def failing():
    fail()

async def neglect():
    asyncio.get_running_loop().call_soon(fail, secret)
    asyncio.create_task(failing())
    await asyncio.sleep(0.01)

asyncio.run(neglect())
thread = threading.Thread(target=fail)
thread.start()
thread.join()
warnings.warn(f"about {secret}")
logging.getLogger("faust").error("crashed on %r and %s", {"learner_id": secret}, secret)
logging.getLogger("faust").info("chatter")
mode.timers.logger.warning("Timer %s is overlapping", "tick")
logging.getLogger("kst_core.compiled.jit").warning("kept in %s", pathlib.Path("/cache"))
logging.getLogger("faust").error("cannot open %s", pathlib.Path(secret))
logging.getLogger("aiokafka.consumer.group_coordinator").error("chatter %s", NewCluster())
for retry in range(3):
    logging.getLogger("aiokafka").error("no connection to %s", "broker:9092")
ours.warning("paused: %r", redis.ResponseError(f"unknown command {secret}"))
ours.warning("paused: %r", redis.ConnectionError("refused by redis:6379"))
ours.info("rebuilding %d records of %s", 7, "fractions")
fail()
"""


def test_the_log_is_json_that_says_what_failed_and_where_but_quotes_no_data():
    done = subprocess.run([sys.executable, "-c", CARELESS, "ada-7"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "ada-7" not in done.stderr
    lines = [json.loads(line) for line in done.stderr.splitlines()]
    assert [line["message"] for line in lines[-8:]] == [
        "crashed on <dict> and <str>",
        "kept in /cache",
        "cannot open <PosixPath>",
        "no connection to broker:9092",
        "paused: ResponseError",
        "paused: ConnectionError: refused by redis:6379",
        "rebuilding 7 records of fractions",
        "uncaught exception",
    ]
    assert {"asyncio", "py.warnings"} < {line["logger"] for line in lines}
    assert [link["error"] for link in lines[-1]["errors"]] == ["ValueError", "KeyError"]
    assert lines[-1]["errors"][0]["traceback"][-1].endswith("in fail")
