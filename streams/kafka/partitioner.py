"""A learner's home partition: where Kafka's Java client would send the key."""

from kst_core.compiled.jit import compiled


def murmur2_partition(key: bytes, partitions: int) -> int:
    """32-bit MurmurHash2 with Kafka's seed, made positive, modulo the partition count."""
    mix, word = 0x5BD1E995, 0xFFFFFFFF
    whole = len(key) & ~3
    h = 0x9747B28C ^ len(key)
    for at in range(0, whole, 4):
        k = (key[at] | key[at + 1] << 8 | key[at + 2] << 16 | key[at + 3] << 24) * mix & word
        h = (h * mix ^ (k ^ k >> 24) * mix) & word
    if whole < len(key):
        for at in range(whole, len(key)):
            h ^= key[at] << 8 * (at - whole)
        h = h * mix & word
    h = (h ^ h >> 13) * mix & word
    return ((h ^ h >> 15) & 0x7FFFFFFF) % partitions


home = compiled(murmur2_partition)
"""The same, some twenty times quicker, once numba has taken a third of a second to load."""
