"""Connecting to one Redis or to a Redis Cluster."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from redis.asyncio import Redis, RedisCluster

from kst_core.errors import TutorError
from streams.settings import Settings

Client = Redis | RedisCluster

_SECONDS = 15


@asynccontextmanager
async def open_redis(settings: Settings) -> AsyncIterator[Client]:
    """Any node's URL finds a cluster. A server that would evict our keys is refused."""
    url = settings.redis.get_secret_value()
    options: dict[str, Any] = {"socket_timeout": _SECONDS, "socket_connect_timeout": _SECONDS}
    try:
        client: Client = Redis.from_url(url, **options)
    except ValueError:
        raise TutorError("KST_TUTOR_REDIS must be a redis:// or rediss:// URL") from None
    try:
        info = await client.info()
        if info.get("cluster_enabled"):
            await client.aclose()
            client = RedisCluster.from_url(url, **options)
        policy = info.get("maxmemory_policy", "")
        if policy.startswith("allkeys"):
            raise TutorError(
                f"Redis is set to evict keys (maxmemory-policy {policy}), which would lose "
                "learners' state; set maxmemory-policy to noeviction"
            )
        yield client
    finally:
        await client.aclose()
