import signal
import subprocess
import sys

import redis
from confluent_kafka.admin import AdminClient, NewTopic

from streams.local.process import listening
from tests.harness import command, eventually


def start(folder):
    (folder / "env").unlink(missing_ok=True)
    process = subprocess.Popen([sys.executable, "-m", "streams", "stack", "--dir", str(folder)])
    eventually((folder / "env").exists, 300)
    env = dict(line.split("=") for line in (folder / "env").read_text().split())
    admin = AdminClient({"bootstrap.servers": env["KST_TUTOR_KAFKA"], "log_level": 0})
    ports = [int(address.split(":")[-1].removesuffix("/0")) for address in env.values()]
    return process, admin, redis.Redis.from_url(env["KST_TUTOR_REDIS"]), ports


def test_the_stack_keeps_its_data_and_leaves_no_server_behind(tmp_path):
    folder = tmp_path / "my données"
    process, admin, server, ports = start(folder)
    try:
        admin.create_topics([NewTopic("kept", 1)])["kept"].result()
        server.set("kept", "yes")
        assert "already running" in command("stack", "--dir", folder, check=False).stderr
    finally:
        process.terminate()
    assert process.wait(60) == 0
    assert not any(map(listening, ports))

    process, admin, server, ports = start(folder)
    try:
        assert "kept" in admin.list_topics(timeout=30).topics
        assert server.get("kept") == b"yes"
    finally:
        process.send_signal(signal.SIGKILL)
        process.wait()
    eventually(lambda: not any(map(listening, ports)), 10)
