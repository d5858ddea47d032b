"""Applies the Churn changes with another engine: peers.py deltars|duckdb FOLDER < job (see peers.go).

DuckDB parses the JSON and keeps each key's last change for both engines, on all cores.
"""

import json
import sys
import time
from collections import deque
from dataclasses import asdict, dataclass
from typing import Protocol, TypedDict

import duckdb
from deltalake import DeltaTable, write_deltalake

PACED_COMMITS = 4
LAST_CHANGES = "SELECT * EXCLUDE (lsn) FROM staged QUALIFY row_number() OVER (PARTITION BY id ORDER BY lsn DESC) = 1"


class Column(TypedDict):
    name: str
    wire: str
    cast: str


class Job(TypedDict):
    columns: list[Column]
    schemas: bool
    snapshot: str
    chunks: list[str]
    interval: float
    check: str


class Engine(Protocol):
    def commit(self) -> None:
        """Applies the staged changes, durably."""

    def expose(self) -> None:
        """Makes the table readable in DuckDB as `bets`."""


class DuckDBTable:
    """Delete and insert. The table has no primary key, as DuckDB's performance guide advises for bulk changes."""

    def __init__(self, db: duckdb.DuckDBPyConnection, snapshot: str) -> None:
        self.db = db
        db.execute("CREATE TABLE bets AS FROM read_parquet(?)", [snapshot])
        db.execute("CHECKPOINT")

    def commit(self) -> None:
        self.db.execute(
            f"""BEGIN;
            DELETE FROM bets WHERE id IN (SELECT id FROM staged);
            INSERT INTO bets BY NAME SELECT * EXCLUDE (op) FROM ({LAST_CHANGES}) WHERE op <> 'd';
            COMMIT"""
        )

    def expose(self) -> None:
        """It is there already."""


class DeltaMerge:
    """MERGE with the source in memory, which lets delta-rs use its statistics to skip files."""

    def __init__(self, db: duckdb.DuckDBPyConnection, snapshot: str, folder: str) -> None:
        self.db = db
        write_deltalake(folder, db.read_parquet(snapshot).to_arrow_reader())
        self.table = DeltaTable(folder)

    def commit(self) -> None:
        changes = self.db.sql(LAST_CHANGES).to_arrow_table()
        (
            self.table.merge(changes, "t.id = s.id", source_alias="s", target_alias="t", streamed_exec=False)
            .when_matched_delete("s.op = 'd'")
            .when_matched_update_all(except_cols=["op"])
            .when_not_matched_insert_all("s.op <> 'd'", except_cols=["op"])
            .execute()
        )

    def expose(self) -> None:
        self.db.read_parquet(self.table.file_uris()).create_view("bets")


def parse_query(job: Job) -> str:
    """Returns the query that turns one file of messages into typed rows."""
    key, *others = job["columns"]
    row = ", ".join(f"{c['name']} {c['wire']}" for c in job["columns"])
    fields = {"before": f"STRUCT(id {key['wire']})", "after": f"STRUCT({row})", "source": "STRUCT(lsn BIGINT)", "op": "VARCHAR"}
    selected = "*"
    if job["schemas"]:
        fields = {"payload": "STRUCT(" + ", ".join(f"{name} {kind}" for name, kind in fields.items()) + ")"}
        selected = "payload.*"
    values = ", ".join(c["cast"].replace("$", f"after.{c['name']}") + f" AS {c['name']}" for c in others)
    return f"""SELECT coalesce(after.id, before.id) AS id, {values}, op, source.lsn AS lsn
        FROM (SELECT {selected} FROM read_json(?, format = 'newline_delimited', columns = {fields}))"""


@dataclass
class Phase:
    events: int = 0
    commits: int = 0
    seconds: float = 0


class Consumer:
    def __init__(self, db: duckdb.DuckDBPyConnection, engine: Engine, job: Job) -> None:
        self.db = db
        self.engine = engine
        self.parse = parse_query(job)
        self.chunks = deque(job["chunks"])
        self.last_commit_seconds = 0.0
        db.execute(f"CREATE TEMP TABLE staged AS {self.parse} LIMIT 0", [self.chunks[0]])

    def consume(self, commits: int, interval: float) -> Phase:
        """Each commit takes one chunk, and as many more as leave it time to finish within the interval."""
        phase = Phase()
        while self.chunks and phase.commits < commits:
            began = time.monotonic()
            while True:
                phase.events += self.db.execute(f"INSERT INTO staged {self.parse}", [self.chunks.popleft()]).fetchall()[0][0]
                parsed = time.monotonic()
                if not self.chunks or parsed - began + self.last_commit_seconds >= interval:
                    break
            self.engine.commit()
            self.db.execute("CREATE OR REPLACE TEMP TABLE staged AS FROM staged LIMIT 0")
            self.last_commit_seconds = time.monotonic() - parsed
            phase.commits += 1
            phase.seconds += time.monotonic() - began
        return phase


def main() -> None:
    peer, folder = sys.argv[1:]
    job: Job = json.load(sys.stdin)
    db = duckdb.connect(f"{folder}/peer.duckdb", config={"preserve_insertion_order": False, "autoinstall_known_extensions": False})
    db.execute("SET enable_progress_bar = false")
    engine: Engine = DuckDBTable(db, job["snapshot"]) if peer == "duckdb" else DeltaMerge(db, job["snapshot"], f"{folder}/bets")

    consumer = Consumer(db, engine, job)
    consumer.consume(1, 0)  # warm-up
    paced = consumer.consume(PACED_COMMITS, job["interval"])
    rest = consumer.consume(1, float("inf"))
    engine.expose()
    answer = [str(value) for value in db.execute(job["check"]).fetchall()[0]]
    json.dump({"paced": asdict(paced), "rest": asdict(rest), "answer": answer}, sys.stdout)


if __name__ == "__main__":
    main()
