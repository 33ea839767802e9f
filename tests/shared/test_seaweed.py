"""One writer on SeaweedFS's REST catalog, which loses commits that come at the same moment."""

import tempfile
import uuid
from pathlib import Path

import pyarrow as pa
import pytest

from inlay_bench import servers
from processes import Warehouse

SQL_TESTS = Path(__file__).parents[2] / "sql-tests"


@pytest.fixture(scope="module")
def seaweed(installed):
    with (
        tempfile.TemporaryDirectory(prefix="inlay-seaweed-") as folder,
        servers.seaweed(installed, Path(folder)) as server,
    ):
        yield server


@pytest.fixture
def rest(inlay_binary, seaweed):
    store, uri = seaweed
    return Warehouse(inlay_binary, store.new_folder(), uri, store)


@pytest.fixture
def schema(rest):
    name = f"s{uuid.uuid4().hex}"
    rest.run(f"CREATE SCHEMA {name}")
    return name


@pytest.mark.parametrize(
    "name",
    [
        "delete",
        "evolution",
        "maintenance",
        "merge",
        "nested",
        "partitioning",
        "types",
    ],
)
def test_the_sql_file_passes(rest, schema, name, tmp_path):
    text = (SQL_TESTS / f"{name}.slt").read_text()
    (tmp_path / "own.slt").write_text(f"statement ok\nUSE {schema}\n\n{text}")
    rest.slt(tmp_path / "own.slt")


def test_pyiceberg_reads_and_writes_through_it(rest, schema):
    rest.run(
        f"USE {schema}",
        """CREATE TABLE t PARTITIONED BY (bucket(2, id))
            AS SELECT value AS id, 'old' AS note FROM range(5)""",
        "UPDATE t SET note = 'new' WHERE id = 1",
        "DELETE FROM t WHERE id = 2",
        """MERGE INTO t USING (VALUES (3, 'merged'), (9, 'merged')) s(id, note) ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""",
        "CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'))",
        "CALL system.expire_snapshots('t', now())",
    )
    expected = {0: "old", 1: "new", 3: "merged", 4: "old", 9: "merged"}
    with rest.pyiceberg() as catalog:
        table = catalog.load_table((schema, "t"))
        assert {row["id"]: row["note"] for row in table.scan().to_arrow().to_pylist()} == expected
        assert len(table.snapshots()) == 1
        table.append(pa.table({"id": [10], "note": ["theirs"]}))
    assert dict(rest.run(f"SELECT * FROM {schema}.t")) == expected | {10: "theirs"}


def test_a_large_file_is_spliced_in_its_store(rest, schema):
    rows = "SELECT value AS id, sha512('' || value) AS hash FROM range(300000) ORDER BY id"
    rest.run(f"USE {schema}", f"CREATE TABLE t AS {rows}", "DELETE FROM t WHERE id = 299000")
    assert rest.run(f"CALL system.verify_table('{schema}.t')")[0][:3] == (1, 0, 299_999)


@pytest.mark.parametrize(
    ("statements", "name"),
    [
        (["ALTER TABLE a RENAME TO c"], "renaming a table"),
        (["ALTER TABLE a SWAP WITH b"], "SWAP WITH"),
        (["CREATE VIEW v AS SELECT 1 AS id"], "creating a view"),
        (["BEGIN", "DELETE FROM a", "DELETE FROM b", "COMMIT"], "a commit to several tables"),
    ],
)
def test_what_it_lacks_is_refused_by_name(rest, schema, statements, name):
    use = f"USE {schema}"
    rest.run(use, "CREATE TABLE a AS SELECT 1 AS id", "CREATE TABLE b AS SELECT 2 AS id")
    before = rest.files()
    assert name in rest.refusal(use, *statements)
    assert rest.run(use, "FROM a", "FROM b") == [(1,), (2,)]
    assert rest.files() == before
