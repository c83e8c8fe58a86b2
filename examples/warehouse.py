"""Bring a DuckDB table of current mastery up to date, and delete erased learners from it.

python examples/warehouse.py mastery.duckdb
"""

import asyncio
import sys

import duckdb
import orjson

from streams.client import Client

TABLES = """
CREATE TABLE IF NOT EXISTS mastery (
    course_id TEXT, learner_id TEXT, skill_id TEXT, seq BIGINT, mastery DOUBLE, mastered BOOLEAN,
    PRIMARY KEY (course_id, learner_id, skill_id)
);
CREATE TABLE IF NOT EXISTS erased (digest TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS reader AS SELECT 'warehouse-' || uuid() AS consumer_group;
"""
READ = """
CREATE OR REPLACE TEMP TABLE batch AS SELECT unnest(from_json(?, '[{
    "type": "TEXT", "course_id": "TEXT", "learner_id": "TEXT", "skill_id": "TEXT",
    "seq": "BIGINT", "mastery": "DOUBLE", "mastered": "BOOLEAN"
}]'), recursive := true)
"""
# The highest seq wins and erasures are remembered, so a batch that comes again changes nothing.
MERGE = """
BEGIN;
INSERT OR IGNORE INTO erased SELECT DISTINCT sha256(learner_id) FROM batch WHERE type = 'erased';
DELETE FROM mastery WHERE learner_id IN (SELECT learner_id FROM batch WHERE type = 'erased');
INSERT INTO mastery
    SELECT DISTINCT ON (course_id, learner_id, skill_id) * EXCLUDE (type) FROM batch
    WHERE sha256(learner_id) NOT IN (FROM erased) ORDER BY seq DESC
ON CONFLICT DO UPDATE SET seq = excluded.seq, mastery = excluded.mastery,
    mastered = excluded.mastered WHERE excluded.seq > mastery.seq;
COMMIT;
"""


async def main(path: str) -> None:
    with duckdb.connect(path) as database:
        database.execute(TABLES)
        # Kafka remembers how far a group has read, so a new database needs a new group.
        [(group,)] = database.sql("FROM reader").fetchall()
        async with Client() as client:
            async for batch in client.subscribe("mastery", group, follow=False):
                database.execute(READ, [orjson.dumps(batch).decode()])
                database.execute(MERGE)
        print(database.sql("SELECT skill_id, count(*), avg(mastery) FROM mastery GROUP BY ALL"))


asyncio.run(main(sys.argv[1]))
