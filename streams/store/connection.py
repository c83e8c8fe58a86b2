"""Connecting to one Redis, to a primary that Sentinels name, or to a Redis Cluster."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import hiredis
import redis
from redis.asyncio import Connection, ConnectionPool, Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.sentinel import SentinelConnectionPool
from redis.exceptions import MasterDownError, RedisClusterException

from kst_core.errors import TutorError
from streams.hedge import first_answer
from streams.settings import Settings
from streams.store.address import Address, Node

log = logging.getLogger(__name__)

Client = Redis | RedisCluster
Command = tuple[Any, ...]

_SECONDS = 8  # a frozen node costs this much, and a failover is to be followed within 20 s
_SENTINEL_SECONDS = 2


@asynccontextmanager
async def open_redis(settings: Settings) -> AsyncIterator[Client]:
    """Any node's URL finds a cluster. A server that would evict our keys is refused."""
    address = Address.parse(settings.redis.get_secret_value())
    address = address._replace(options=_timeouts(_SECONDS) | address.options)
    async with AsyncExitStack() as stack:
        client: Client
        if address.service:
            client = await stack.enter_async_context(_open_primary(address, address.service))
            info = await _info(client)
        else:
            node, members, info = await _find(address)
            if members:
                address.remember(members)
                client = _cluster(node, address.options)
            elif len(address.nodes) > 1:
                raise TutorError(
                    "KST_TUTOR_REDIS lists several nodes, but they are no Redis Cluster. Name the "
                    "address that leads to the primary, or use redis+sentinel://"
                )
            else:
                client = _server(node, address.options)
            stack.push_async_callback(client.aclose)
        _check_eviction(info)
        yield client


async def rewrite_append_only_files(client: Client) -> None:
    """Have each node that we can reach write its file anew. A provider's Redis may not allow it."""
    servers = [client] if isinstance(client, Redis) else []
    async with AsyncExitStack() as stack:
        for node in client.get_nodes() if isinstance(client, RedisCluster) else ():
            pool = ConnectionPool(connection_class=node.connection_class, **node.connection_kwargs)
            servers.append(await stack.enter_async_context(Redis.from_pool(pool)))
        for server in servers:
            try:
                if await _finish_rewriting(server):
                    await server.bgrewriteaof()
                    await _finish_rewriting(server)
            except (redis.ResponseError, redis.ConnectionError, redis.TimeoutError) as error:
                log.warning("Redis's append-only file keeps erased learners for now: %s", error)


async def _finish_rewriting(server: Redis) -> bool:
    """Wait for a rewrite that is under way. False if there is no append-only file."""
    while True:
        info = await server.info("persistence")
        if not (info.get("aof_rewrite_in_progress") or info.get("aof_rewrite_scheduled")):
            return bool(info.get("aof_enabled"))
        await asyncio.sleep(0.1)


def _timeouts(seconds: float) -> dict[str, Any]:
    return {"socket_timeout": seconds, "socket_connect_timeout": seconds}


async def _info(client: Redis) -> dict[str, Any]:
    """Empty where INFO is forbidden: Redis counts it among the dangerous commands."""
    with suppress(redis.ResponseError):
        return dict(await client.info())
    return {}


def _check_eviction(info: dict[str, Any]) -> None:
    if not info:
        log.warning(
            "the Redis user may not run INFO, so nothing checks that maxmemory-policy is "
            "noeviction, or that a replay fits. Add +info to its rights"
        )
    if (policy := info.get("maxmemory_policy", "")).startswith("allkeys"):
        raise TutorError(
            f"Redis is set to evict keys (maxmemory-policy {policy}), which would lose "
            "learners' state; set maxmemory-policy to noeviction"
        )


async def _find(address: Address) -> tuple[Node | None, dict[str, Node], dict[str, Any]]:
    """A node that answers, the members of its cluster if it has one, and its INFO."""

    async def greet(
        node: Node | None, expected: str | None = None
    ) -> tuple[Node | None, dict[str, Node], dict[str, Any]]:
        async with _server(node, address.options) as server:
            info = await _info(server)
            members = await _members(server) if await _clustered(server, info) else {}
        if expected and members.get(expected) != node:
            raise redis.ConnectionError("another server has taken a former node's address")
        return node, members, info

    named: list[Node | None] = [*address.nodes] or [None]
    try:
        return await first_answer(map(greet, named))
    except redis.AuthenticationError:
        raise
    except redis.ConnectionError, redis.TimeoutError:
        if others := [(n, name) for name, n in address.remembered().items() if n not in named]:
            with suppress(redis.RedisError):
                return await first_answer(greet(*other) for other in others)
        raise


async def _clustered(server: Redis, info: dict[str, Any]) -> bool:
    if info:
        return bool(info.get("cluster_enabled"))
    hello = await server.execute_command("HELLO")  # type: ignore[no-untyped-call]
    return b"cluster" in (hello.values() if isinstance(hello, dict) else hello)


async def _members(server: Redis) -> dict[str, Node]:
    slots = await server.execute_command("CLUSTER", "SLOTS")  # type: ignore[no-untyped-call]
    if not slots:
        raise RedisClusterException("no slots have been assigned to the cluster's nodes.")
    return {
        name.decode(): ((host or b"").decode(), port)
        for _, _, *nodes in slots
        for host, port, name, *_ in nodes
    }


def _server(node: Node | None, options: dict[str, Any]) -> Redis:
    place: dict[str, Any] = {"host": node[0], "port": node[1]} if node else {}
    return Redis.from_pool(_following_failovers(ConnectionPool(**place | options)))


def _cluster(node: Node | None, options: dict[str, Any]) -> RedisCluster:
    """A cluster's client. It learns of the other nodes from this one, and needs it no more."""
    return RedisCluster(startup_nodes=[ClusterNode(*node)] if node else [], **_with_ssl(options))


@asynccontextmanager
async def _open_primary(address: Address, service: str) -> AsyncIterator[Redis]:
    """The Sentinels share the primary's TLS options, but have a user and password of their own."""
    options = _with_ssl(address.options)
    theirs = {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    theirs |= {name: value for name, value in options.items() if name.startswith("ssl")}
    theirs |= _timeouts(_SENTINEL_SECONDS)
    async with Sentinel(address.nodes, sentinel_kwargs=theirs) as sentinels:
        pool = SentinelConnectionPool(service, sentinels, **options)  # type: ignore[no-untyped-call]
        async with Redis.from_pool(_following_failovers(pool)) as primary:
            yield primary


def _with_ssl(options: dict[str, Any]) -> dict[str, Any]:
    """The options with `ssl` in place of a connection class, for clients that choose their own."""
    rest = dict(options)
    secure = rest.pop("connection_class", None) is not None
    return rest | {"ssl": secure}


class _Following(Connection):
    """Once a node is found demoted or frozen, every connection to it is made anew.

    The address, or the Sentinels, then lead to the new primary.
    """

    pool: ConnectionPool

    async def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().read_response(*arguments, **options)
        except redis.RedisError as error:
            left = redis.ReadOnlyError, MasterDownError, redis.TimeoutError
            if isinstance(error, left) or "READONLY" in str(error):  # a script or EXEC quotes it
                await _reconnect(self.pool)
            raise


def _following_failovers(pool: ConnectionPool) -> ConnectionPool:
    if issubclass(pool.connection_class, Connection):  # a Unix socket leads to one server only
        bases = _Following, pool.connection_class
        pool.connection_class = type("Connection", bases, {"pool": pool})
    return pool


async def _reconnect(pool: ConnectionPool) -> None:
    await pool.update_active_connections_for_reconnect()  # type: ignore[no-untyped-call]
    with suppress(redis.RedisError):
        await pool.disconnect(inuse_connections=False)


class Session:
    """One connection, held from a WATCH to its EXEC.

    redis-py's own transactions take a round trip for each command after a WATCH, and spend more
    on packing a batch's arguments than Redis does on storing them.

    Args:
        guards: commands whose failure is to stop a transaction, at its WATCH and at its EXEC.
    """

    def __init__(self, connection: AbstractConnection, *guards: Command) -> None:
        self._connection, self._guards = connection, guards
        self.watching = False

    async def call(self, *commands: Command) -> list[Any]:
        """The replies to some commands, in one round trip."""
        connection = self._connection
        if self.watching and not connection.is_connected:  # a new one would watch nothing
            raise redis.ConnectionError("the connection to Redis was lost during a transaction")
        watches = any(command[0] == "WATCH" for command in commands)
        self.watching |= watches
        sent = (*commands, *self._guards) if watches else commands
        async with asyncio.timeout(_SECONDS):
            packed = b"".join(map(hiredis.pack_command, sent))
            await connection.send_packed_command(packed, check_health=False)
            replies = [await connection.read_response(timeout=math.inf) for _ in sent]
        return replies[: len(commands)]

    async def execute(self, *commands: Command) -> bool:
        """Run the commands atomically. False if none ran, because a watched key had changed."""
        *_, replies = await self.call(("MULTI",), *self._guards, *commands, ("EXEC",))
        self.watching = False
        for reply in replies or ():
            if isinstance(reply, Exception):
                raise reply
        return replies is not None


@asynccontextmanager
async def open_session(client: Client, key: str) -> AsyncIterator[Session]:
    """A session with the node that holds this key, which has a hash tag."""
    async with AsyncExitStack() as stack:
        connection: AbstractConnection
        if isinstance(client, RedisCluster):
            node = await stack.enter_async_context(_node_of(client, key))
            connection = node.acquire_connection()
            stack.callback(node.release, connection)
            # While a slot migrates, a script fails halfway at a key that is missing, even one
            # that it has just emptied. Asking for a key that never exists fails before any write.
            session = Session(connection, ("EXISTS", f"{key}:never"))
        else:
            connection = await stack.enter_async_context(_borrowed(client.connection_pool))
            session = Session(connection)
        try:
            yield session
            if session.watching:
                await session.call(("UNWATCH",))
        except BaseException:
            await connection.disconnect(nowait=True)  # replies may be unread, and keys watched
            raise


@asynccontextmanager
async def _borrowed(pool: ConnectionPool) -> AsyncIterator[AbstractConnection]:
    connection = await pool.get_connection()  # type: ignore[no-untyped-call]
    try:
        yield connection
    except TimeoutError:  # a session's own timeout, which `_Following` does not see
        await _reconnect(pool)
        raise
    finally:
        await pool.release(connection)


@asynccontextmanager
async def _node_of(cluster: RedisCluster, key: str) -> AsyncIterator[ClusterNode]:
    """After an error, ask the other nodes where the slots are, so that the next try finds them."""
    await cluster.initialize()
    node = cluster.get_node_from_key(key)
    assert node, "only a replica can be absent"
    try:
        yield node
    except redis.RedisError, TimeoutError:
        with suppress(RedisClusterException):
            await cluster.nodes_manager.initialize(last_failed_node_name=node.name)
        raise
