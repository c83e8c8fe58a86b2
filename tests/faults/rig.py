"""Workers on a Kafka and Redis of their own, and the things that can go wrong with them."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from confluent_kafka import ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions, OffsetSpec

from streams.local.process import free_port
from streams.local.servers import worker
from tests.faults.load import course
from tests.faults.servers import Servers
from tests.harness import eventually
from tests.traces import whole_topic

STALL_SECONDS = 90


class Rig:
    def __init__(self, stack, deployment, workers=3):
        self.servers, self.deployment = Servers(stack, deployment), deployment
        self.topic = f"{deployment.prefix}.responses"
        self.homes = self.partitions = deployment.settings.partitions
        (deployment.folder / "dropped").mkdir()
        self.stalls, self.frozen = 0, None
        self._editions = count(1)
        for course_id in "algebra", "biology":
            deployment.publish_course(course(course_id))
        self.workers = [self._start() for _ in range(workers)]
        self._await_workers()

    def kill_at(self, step):
        self._spring("SIGKILL", step).stop()
        self.join()

    def freeze_at(self, step):
        """Stop a worker until the others have taken its partitions over and moved them on."""
        victim = self._spring("SIGSTOP", step)
        self.await_progress()
        victim.signal(signal.SIGCONT)
        time.sleep(1)
        self.workers.append(victim)

    def freeze_to_the_end(self):
        """Stop a worker just before a commit, which it tries only once all the others have gone."""
        self.frozen = self._spring("SIGSTOP", "published")
        for _ in range(3):
            self.await_progress()

    def stop_workers(self):
        for process in self.workers:
            process.stop()
        if self.frozen:
            self.frozen.trap.write_text("SIGKILL committed")
            self.frozen.signal(signal.SIGUSR1)
            self.frozen.signal(signal.SIGCONT)
            eventually(lambda: self.frozen.exit_code is not None)

    def leave_and_join(self):
        self.workers.pop(0).stop()
        self.join()

    def join(self):
        self.workers.append(self._start())
        self._await_workers()

    def restart_broker(self):
        broker = self.servers.next_broker()
        broker.stop(signal.SIGKILL)
        broker.start().wait_ready()

    def lose_broker(self, how):
        """One of three is away until the others have taken over, and the stream has moved on."""
        self._lose(self.servers.next_broker(), how)

    def restart_redis(self):
        process = self.servers.primary.process
        process.stop(signal.SIGKILL)
        process.start().wait_ready()

    def lose_redis_primary(self, how):
        self._lose(self.servers.primary.process, how)

    def roll_back_redis(self):
        """Take a backup, let the workers get past it, and restore it."""
        self.servers.back_up(node := self.servers.primary)
        self.await_progress()
        time.sleep(1.5)  # the published marks are now ahead of the backup too
        self.servers.restore(node)

    def flush_redis(self):
        self.servers.primary.flushall(asynchronous=True)

    def fill_redis(self):
        node = self.servers.primary
        node.config_set("maxmemory", 1)
        time.sleep(5)
        node.config_set("maxmemory", 0)

    def purge(self):
        """It may fail like any command while the servers are still recovering."""
        assert any(self._start_purge().wait(600) == 0 for _ in range(3))

    def kill_purge_at(self, step):
        assert any(self._start_purge(f"SIGKILL {step}").wait(600) == -9 for _ in range(3))

    def freeze_purge_at(self, step):
        """It wakes after another purge has removed learners of whom it knows nothing."""
        stale = self._start_purge(f"SIGSTOP {step}")
        try:
            assert os.WIFSTOPPED(os.waitpid(stale.pid, os.WUNTRACED)[1])
            self.await_progress()
            self.purge()
            stale.send_signal(signal.SIGCONT)
            stale.wait(600)
        finally:
            stale.kill()

    def activate_two_at_once(self):
        paths = [self.deployment.folder / f"edition-{n}.json" for n in range(2)]
        for path in paths:
            path.write_text(json.dumps(course("algebra", next(self._editions))))
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda path: self.deployment.run("course", "publish", path), paths))

    def reset_group_offsets(self, to):
        """Kafka only allows this while the group is empty."""
        self.stop_workers()
        offsets = self.ends() if to == "latest" else [0] * self.partitions
        places = [TopicPartition(self.topic, p, offset) for p, offset in enumerate(offsets)]
        request = [ConsumerGroupTopicPartitions(self.deployment.prefix, places)]

        def accepted():
            admin = AdminClient(self.deployment.kafka)  # one that has seen no broker restart
            [answer] = admin.alter_consumer_group_offsets(request).values()
            errors = answer.exception() or [p for p in answer.result().topic_partitions if p.error]
            if errors:
                print(f"the reset was refused: {errors}", file=sys.stderr)
            return not errors

        eventually(accepted)
        self.workers = [self._start() for _ in self.workers]
        self._await_workers()

    def add_partition(self):
        self.partitions += 1
        admin = AdminClient(self.deployment.kafka)
        admin.create_partitions([NewPartitions(self.topic, self.partitions)])[self.topic].result()

    def publish_everything_again(self):
        producer = Producer(self.deployment.kafka | {"partitioner": "murmur2_random"})
        messages = [(m.value(), m.key()) for m in whole_topic(self.deployment.kafka, self.topic)]
        for n, (value, key) in enumerate(messages):
            producer.produce(self.topic, value, key)
            if n % 50_000 == 0:
                producer.flush(120)
        assert producer.flush(120) == 0

    def await_progress(self):
        """Wait until all that is in the log now has been applied, and then something more."""
        ends = self.ends()
        self._await(lambda: self._reached([end + (p < self.homes) for p, end in enumerate(ends)]))

    def await_refit(self):
        """The other faults can kill every refit that is begun."""
        read = self.deployment.read
        self._await(lambda: any(version.get("source") == "refit" for version in read("models", 1)))

    def drain(self):
        """Forwards and refits add to the log, so it must be seen to stand still."""

        def drained():
            ends = self.ends()
            if not self._reached(ends):
                return False
            time.sleep(2)
            return ends == self.ends()

        self._await(drained)

    def ends(self):
        def ask():
            admin = AdminClient(self.servers.kafka)
            places = [TopicPartition(self.topic, p) for p in range(self.partitions)]
            found = admin.list_offsets(
                dict.fromkeys(places, OffsetSpec.latest()), request_timeout=3
            )
            return [found[place].result().offset for place in places]

        return _patiently(ask)

    def _reached(self, ends):
        keys = [f"{self.deployment.prefix}:{{{p}}}:live:mark" for p in range(len(ends))]
        marks = _patiently(lambda: self.servers.primary.mget(keys))
        offsets = [json.loads(mark)["offset"] if mark else 0 for mark in marks]
        return all(offset >= end for offset, end in zip(offsets, ends, strict=True))

    def _await(self, condition):
        deadline = time.monotonic() + STALL_SECONDS
        while not condition():
            for process in self.workers:
                assert process.exit_code is None, f"a worker died:\n{process.log_tail()}"
            if time.monotonic() > deadline:
                self.stalls += 1
                return
            time.sleep(0.1)

    def _lose(self, process, how):
        if how == "killed":
            process.stop(signal.SIGKILL)
        else:
            process.signal(signal.SIGSTOP)
        self.servers.away = process
        time.sleep(6)  # until the rig's own clients are sent elsewhere
        self.await_progress()
        self.servers.away = None
        if how == "killed":
            process.start().wait_ready()
        else:
            process.signal(signal.SIGCONT)

    def _start_purge(self, trap=""):
        own = {"TRAP": trap, "DROPPED": str(self.deployment.folder / "dropped")}
        env = os.environ | self.deployment.env | own
        program = sys.executable, "-m", "tests.faults.purge"
        return subprocess.Popen(program, env=env, stdout=subprocess.DEVNULL)

    def _spring(self, signal_name, step):
        victim = self.workers.pop(0)
        victim.trap.write_text(f"{signal_name} {step}")
        victim.signal(signal.SIGUSR1)
        self._await(lambda: not victim.trap.exists())
        return victim

    def _await_workers(self):
        for process in self.workers:
            process.wait_ready()

    def _start(self):
        port, folder = free_port(), self.deployment.folder
        env = self.deployment.env | {"TRAP_FILE": str(folder / f"trap-{port}")}
        program = sys.executable, "-m", "tests.faults.worker"
        process = worker(folder / f"worker-{port}.log", port, env, program)
        process.trap = folder / f"trap-{port}"
        return self.deployment.enter_context(process)


def _patiently(call, *arguments):
    """A server that has just restarted refuses the first few calls."""
    for _ in range(60):
        try:
            return call(*arguments)
        except Exception:
            time.sleep(0.5)
    return call(*arguments)
