"""A client that leaves a frozen broker as soon as the cluster does.

aiokafka waits out its request timeout on such a broker, once for each random choice that falls
on it, and connects to no other meanwhile. A short timeout would fail healthy requests on a busy
machine. This is our only use of its client's private methods.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import nullcontext
from functools import cached_property
from typing import Any, ClassVar

from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.cluster import ClusterMetadata
from aiokafka.conn import CloseReason, collect_hosts
from aiokafka.errors import KafkaConnectionError, KafkaError, NodeNotReadyError
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.protocol.metadata import MetadataRequest

from streams.hedge import abandon, first_answer

_Host = tuple[str, int, int]  # a name, a port and an address family

_SLOW_SECONDS = 0.5


class Cluster(AIOKafkaClient):  # type: ignore[misc]
    _last_seen: ClassVar[dict[str, list[str]]] = {}  # brokers, by the addresses that led to them
    _get_conn_lock = nullcontext()  # `_connecting` has a lock for each connection instead
    hosts: Iterator[_Host] = iter(())  # those that no attempt to bootstrap has taken yet

    @classmethod
    def adopt(cls, client: AIOKafkaClient) -> None:
        """Turn a consumer's or a producer's own client into a `Cluster`. They accept no other."""
        client.__class__ = cls

    async def bootstrap(self) -> None:
        """Try the named brokers, and then any that this process has met through them."""
        named = self._bootstrap_servers
        hosts = dict.fromkeys(collect_hosts(named) + collect_hosts(self._last_seen.get(named, [])))
        attempt, deadline = super().bootstrap, time.monotonic() + self._request_timeout_ms / 1000
        while True:
            self.hosts = iter(hosts)
            await first_answer(attempt() for _ in hosts)
            if brokers := self.cluster.brokers():
                self._last_seen[named] = [_address(b.host, b.port) for b in brokers]
                return
            # Under ZooKeeper, a broker that has just started lists none, not even itself.
            self._conns.pop(("bootstrap", ConnectionGroup.DEFAULT)).close()
            if time.monotonic() > deadline:
                raise KafkaConnectionError("Kafka lists no brokers")
            await asyncio.sleep(_SLOW_SECONDS)

    async def ask(self, request: Any) -> Any:
        """The answer of any broker, to a request that changes nothing."""
        nodes = [broker.nodeId for broker in self.cluster.brokers()]
        return await first_answer(self.send(n, request) for n in random.sample(nodes, len(nodes)))

    @cached_property
    def may_fetch(self) -> asyncio.Event:
        """While it is clear, a consumer's next requests for records wait to be sent."""
        (event := asyncio.Event()).set()
        return event

    async def send(self, node_id: int, request: Any, **options: Any) -> Any:
        if isinstance(request, FetchRequest):
            await self.may_fetch.wait()
        return await self._while_listed(node_id, super().send(node_id, request, **options))

    async def ready(self, node_id: int, *, group: int = ConnectionGroup.DEFAULT) -> bool:
        if (connection := self._conns.get((node_id, group))) and connection.connected():
            return True
        try:
            async with self._connecting[node_id, group]:
                return bool(await self._while_listed(node_id, super().ready(node_id, group=group)))
        except NodeNotReadyError:
            return False

    @cached_property
    def _connecting(self) -> defaultdict[tuple[int, int], asyncio.Lock]:
        return defaultdict(asyncio.Lock)

    async def _while_listed[T](self, node_id: int, work: Awaitable[T]) -> T:
        """While a broker is slow, keep asking the others whether it is still one of them."""
        task = asyncio.ensure_future(work)
        try:
            while not (await asyncio.wait([task], timeout=_SLOW_SECONDS))[0]:
                if not self.cluster.broker_metadata(node_id):
                    for group in ConnectionGroup:
                        if connection := self._conns.get((node_id, group)):
                            connection.close(reason=CloseReason.CONNECTION_TIMEOUT)
                    raise NodeNotReadyError(f"broker {node_id} has left the cluster")
                self.force_metadata_update()
            return task.result()
        finally:
            abandon(task)

    async def _metadata_update(self, cluster: ClusterMetadata, topics: Iterable[str]) -> bool:
        """Ask for just these topics. For an empty list, aiokafka would ask for all there are."""
        try:
            answer = await self.ask(MetadataRequest(None if topics is None else list(topics)))
        except KafkaError:
            return False
        cluster.update_metadata(answer)  # which ignores an answer without brokers
        return bool(answer.brokers)


def _address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
