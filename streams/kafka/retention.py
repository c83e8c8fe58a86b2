"""Making topics that someone else created keep what a rebuild needs."""

from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.admin import AlterConfigsRequest, DescribeConfigsRequest

from kst_core.errors import TutorError
from streams.kafka.topics import FOR_EVER, Topics

_TOPIC, _SET_ON_TOPIC = 2, 1  # the protocol's resource type and configuration source


async def secure_retention(client: AIOKafkaClient, topics: Topics) -> None:
    """Replace the broker's defaults, which a topic gets when a client creates it by accident.

    What was set on purpose stays, and is refused if it would lose data unnoticed. Responses may
    expire, since a rebuild notices that. A topic that we may not describe is left alone.
    """
    needed = {
        topics.responses: FOR_EVER,
        topics.models: FOR_EVER,
        topics.marks: {"cleanup.policy": "compact"},
    }
    request = DescribeConfigsRequest([(_TOPIC, name, None) for name in needed])
    for *_, name, entries in (await client.send(client.get_random_node(), request)).resources:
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


async def _alter(client: AIOKafkaClient, topic: str, config: dict[str, str]) -> bool:
    """Replace all of the topic's own settings. False if we may not."""
    request = AlterConfigsRequest([(_TOPIC, topic, list(config.items()))])
    [(error, *_)] = (await client.send(client.get_random_node(), request)).resources
    return not error
