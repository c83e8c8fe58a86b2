"""Prometheus metrics. A batch costs a few additions; the rest is worked out when scraped."""

import time
from collections import Counter
from collections.abc import Iterator

import prometheus_client
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.metrics import disable_created_metrics
from prometheus_client.registry import Collector

from streams.agents.tutor import TutorAgent
from streams.ops.status import Status
from streams.pipeline.run import Processed
from streams.store.checkpoint import OUTCOMES

_SECONDS = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10


class Metrics(Collector):
    def __init__(self, tutor: TutorAgent) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._tutor = tutor
        self._counts = Counter(dict.fromkeys(OUTCOMES, 0))
        self._status: Status | None = None
        self._registry = registry = CollectorRegistry()
        self._batches = Histogram(
            "kst_tutor_batch_seconds",
            "Time to validate, compute, publish and commit a batch.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.requests = Histogram(
            "kst_tutor_http_request_seconds",
            "Time to answer an HTTP request.",
            ["route", "status"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.statements = prometheus_client.Counter(
            "kst_tutor_statements",
            "xAPI statements and Caliper events that this worker has taken.",
            ["outcome"],
            registry=registry,
        )
        ProcessCollector(registry=registry)
        registry.register(self)

    def observe(self, processed: Processed, seconds: float) -> None:
        if processed.counts:
            self._counts.update(processed.counts)
            self._batches.observe(seconds)

    def render(self, status: Status | None) -> bytes:
        """Without a status, as in an outage, what it would tell is left out."""
        self._status = status
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        events = CounterMetricFamily(
            "kst_tutor_events", "Inputs that this worker has committed.", labels=["outcome"]
        )
        for outcome, count in self._counts.items():
            events.add_metric([outcome], count)
        yield events
        yield GaugeMetricFamily("kst_tutor_ready", "1 while processing.", int(self._tutor.ready))
        interval = self._tutor.system.settings.refit_interval
        yield GaugeMetricFamily(
            "kst_tutor_refit_interval_seconds", "KST_TUTOR_REFIT_INTERVAL.", interval
        )
        if self._status:
            yield from _lag(self._status)
            yield from _erasures(self._status)
            yield from self._models(self._status)

    def _models(self, status: Status) -> Iterator[Metric]:
        newest = _gauge("model_version", "The newest version.", "course")
        age = _gauge("refit_age_seconds", "Since the last refit, or else publication.", "course")
        loss = _gauge("refit_log_loss", "Held out, at the last refit.", "course", "model")
        failed = _gauge("refit_failed", "1 if the last refit failed.", "course")
        versions = self._tutor.system.journal.versions
        for course, about in status["courses"].items():
            newest.add_metric([course], about["latest"])
            refit = about["last_refit"] or {}
            since = refit.get("at") or versions.of(course)[0].intent.created_at.timestamp()
            failed.add_metric([course], int(refit.get("outcome") == "failed"))
            age.add_metric([course], time.time() - since)
            for model, key in ("fitted", "log_loss"), ("previous", "previous_log_loss"):
                if refit.get(key) is not None:
                    loss.add_metric([course, model], refit[key])
        yield from (newest, age, loss, failed)


def _lag(status: Status) -> Iterator[Metric]:
    records = _gauge("lag_records", "Records not applied yet.", "partition")
    seconds = _gauge("lag_seconds", "The age of the record that is next in line.", "partition")
    rebuild = _gauge("rebuild_records", "Records to replay before reads work again.", "partition")
    for partition in status["partitions"]:
        label = [str(partition["partition"])]
        records.add_metric(label, partition["lag"]["events"])
        seconds.add_metric(label, partition["lag"]["seconds"])
        rebuild.add_metric(label, max(0, partition["published"] - partition["applied"]))
    yield from (records, seconds, rebuild)


def _erasures(status: Status) -> Iterator[Metric]:
    for name, meaning, value in (
        ("erasures_pending", "Erased learners still in Kafka.", status["erasures"]["pending"]),
        ("purge_overdue", "1 if their deadline is at risk.", status["erasures"]["overdue"]),
        (
            "topics_kept_too_long",
            "Output topics kept past the deadline.",
            len(status["kept_too_long"]),
        ),
    ):
        yield GaugeMetricFamily(f"kst_tutor_{name}", meaning, int(value))


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"kst_tutor_{name}", meaning, labels=labels)
