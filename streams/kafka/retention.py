"""How long topics keep their records: long enough for a rebuild, and not past an erasure."""

import logging
import math
from collections.abc import Mapping

from aiokafka.errors import TopicAuthorizationFailedError
from aiokafka.protocol.admin import AlterConfigsRequest, DescribeConfigsRequest

from kst_core.errors import TutorError
from streams.kafka.cluster import Cluster
from streams.kafka.describe import TopicInfo
from streams.kafka.offsets import Offsets
from streams.kafka.topics import COMPACTED, FOR_EVER, REPLICAS, Topics

log = logging.getLogger(__name__)

_TOPIC, _SET_ON_TOPIC = 2, 1  # the protocol's resource type and configuration source
_RETENTION_KEYS = ["cleanup.policy", "retention.ms", "retention.bytes", "segment.ms"]
_UNDER_A_SIZE_LIMIT = 240.0  # seconds. Brokers apply retention every five minutes


async def secure_retention(client: Cluster, topics: Topics) -> None:
    """Replace the broker's defaults, which a topic gets when a client creates it by accident.

    What was set on purpose stays, and is refused if it would lose data unnoticed. Responses may
    expire, since they are archived. A topic that we may not describe gets a warning.
    """
    needed = {
        topics.responses: FOR_EVER,
        topics.archive: FOR_EVER,
        topics.models: FOR_EVER,
        topics.marks: COMPACTED,
    }
    request = DescribeConfigsRequest([(_TOPIC, name, None) for name in needed])
    resources = (await client.ask(request)).resources
    denied = TopicAuthorizationFailedError.errno
    if hidden := [name for error, *_, name, _ in resources if error == denied]:
        log.warning(
            "the Kafka user may not describe the settings of %s, so nothing checks that they "
            'keep their records. Grant DescribeConfigs, and see "Topics" in docs/events.md',
            ", ".join(sorted(hidden)),
        )
    for *_, name, entries in resources:
        chosen = {key: value for key, value, _, source, *_ in entries if source == _SET_ON_TOPIC}
        wrong = {key for key, value, *_ in entries if needed[name].get(key, value) != value}
        if wrong - chosen.keys() and await _alter(client, name, needed[name] | chosen):
            wrong &= chosen.keys()
        if name == topics.responses:
            wrong &= {"cleanup.policy"}
        for key in sorted(wrong):
            raise TutorError(
                f"the {key} of {name} would lose data. Set it to {needed[name][key]} with "
                f"`kafka-configs --alter --topic {name}`"
            )


async def retention_seconds(client: Cluster, topic: str) -> float | None:
    """How long a topic is sure to keep a record. None for ever, or if we may not know."""
    config = (await _configs(client, [topic]))[topic]
    if config.get("retention.bytes", "-1") != "-1":
        return min(_UNDER_A_SIZE_LIMIT, _seconds(config, "retention.ms"))
    return kept if (kept := _seconds(config, "retention.ms")) < math.inf else None


async def kept_past(client: Cluster, topics: list[str], seconds: float) -> list[str]:
    """The topics that may keep a record for longer than this.

    A segment expires only when its last record has, so its age counts too.
    """
    return [
        topic
        for topic, config in sorted((await _configs(client, topics)).items())
        if config
        and (
            "delete" not in config.get("cleanup.policy", "delete")
            or _seconds(config, "retention.ms") + _seconds(config, "segment.ms") > seconds
        )
    ]


async def _configs(client: Cluster, topics: list[str]) -> dict[str, dict[str, str]]:
    """Each topic's retention settings. They are empty for one that we may not describe."""
    request = DescribeConfigsRequest([(_TOPIC, name, _RETENTION_KEYS) for name in topics])
    return {
        name: {key: value for key, value, *_ in entries}
        for *_, name, entries in (await client.ask(request)).resources
    }


def _seconds(config: Mapping[str, str], key: str) -> float:
    milliseconds = int(config.get(key, -1))
    return math.inf if milliseconds < 0 else milliseconds / 1000


async def require_all_versions(offsets: Offsets, topics: Topics) -> None:
    if await offsets.firsts(topics.models, [0]) != [0]:
        raise TutorError(
            f"retention has removed course versions from {topics.models}. Restore the topic, or "
            "start afresh under a new KST_TUTOR_PREFIX. Its retention.ms and retention.bytes "
            "must be -1"
        )


def warn_of_single_copies(client: Cluster, found: Mapping[str, TopicInfo]) -> None:
    single = [name for name, topic in found.items() if topic.replicas == 1]
    if single and len(client.cluster.brokers()) >= REPLICAS:
        log.warning(
            "one broker holds the only copy of some partitions of %s. Give them %d replicas with "
            "`kafka-reassign-partitions`",
            ", ".join(sorted(single)),
            REPLICAS,
        )


async def _alter(client: Cluster, topic: str, config: dict[str, str]) -> bool:
    """Replace all of the topic's own settings. False if we may not."""
    request = AlterConfigsRequest([(_TOPIC, topic, list(config.items()))])
    [(error, *_)] = (await client.send(client.get_random_node(), request)).resources
    return not error
