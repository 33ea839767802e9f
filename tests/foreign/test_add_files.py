"""Parquet files are adopted where they are, and then spliced like any others."""

import re
import shutil
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shell import bag
from variants import CREATE, EDITS, ROWS, VARIANTS, edited


def add(inlay, source, more=""):
    return inlay.column(f"CALL system.add_files('t', '{source}'{more})")


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


@pytest.mark.parametrize("variant", VARIANTS)
def test_any_ordinary_file_keeps_most_of_its_pages(inlay, tmp_path, variant):
    options, encoded_whole = VARIANTS[variant]
    pq.write_table(ROWS, tmp_path / "rows.parquet", **options)
    inlay.run(CREATE)
    assert add(inlay, tmp_path / "rows.parquet") == [1, 1]
    assert inlay.arrow("SELECT * FROM t ORDER BY id").to_pylist() == ROWS.to_pylist()

    plan = str(inlay.run(f"EXPLAIN ANALYZE {EDITS[0]}"))
    assert re.findall(r"encoded_whole=\[(.*?)\]", plan) == encoded_whole
    inlay.run(*EDITS[1:], "CALL system.verify_table('t')")
    table = inlay.table()
    assert bag(table.scan().to_arrow().to_pylist()) == bag(edited())
    assert inlay.arrow("SELECT * FROM t ORDER BY id").to_pylist() == edited()
    summary = table.current_snapshot().summary
    assert int(summary["inlay.pages-copied"]) > 3 * int(summary["inlay.pages-rewritten"])


def test_int96_reaches_beyond_nanoseconds(inlay, tmp_path):
    times = [datetime(1, 1, 1), datetime(9999, 12, 31, 23, 59, 59, 999_999)]
    rows = pa.table({"id": [1, 2], "ts": times, "l": [times, None]})
    pq.write_table(rows, tmp_path / "f.parquet", use_deprecated_int96_timestamps=True)
    inlay.run("CREATE TABLE t (id BIGINT, ts TIMESTAMP, l ARRAY<TIMESTAMP>)")
    add(inlay, tmp_path / "f.parquet")
    for _ in range(2):
        found = inlay.arrow("SELECT ts, l FROM t ORDER BY ts")
        assert found.to_pylist() == rows.drop_columns("id").to_pylist()
        assert inlay.column("SELECT count(*) FROM t WHERE ts > '9000-01-01'") == [1]
        inlay.run("UPDATE t SET id = id + 1")


def test_hive_folders_give_the_columns_that_the_files_lack(inlay, tmp_path):
    lake = tmp_path / "lake"
    write(lake / "dt=2026-01-02/City=a%2Fb c/x=0.0/part-0", ID=[1, 2])
    write(lake / "dt=2026-01-03/City=__HIVE_DEFAULT_PARTITION__/x=NaN/part-0", id=[3])
    write(lake / "dt=2026-01-03/City=z/x=1/part-0", id=pa.array([], pa.int64()))
    write(lake / "_temporary/0/part-0", id=[4])
    (lake / "_SUCCESS").touch()
    inlay.run(
        "CREATE TABLE t (id BIGINT, dt DATE, city STRING, x DOUBLE) PARTITIONED BY (dt, city, x)"
    )
    assert add(inlay, lake, ", map('dt', '2026-01-02')") == [1, 1]
    assert "is already a file of" in inlay.refusal(f"CALL system.add_files('t', 'file:{lake}/')")
    assert add(inlay, f"`parquet`.`{lake}/dt=2026-01-03`") == [1, 1]
    assert inlay.column("SELECT id FROM t WHERE city IS NULL AND dt > '2026-01-02'") == [3]

    rows = "SELECT id, dt, city, CAST(x AS STRING) AS x FROM t ORDER BY id"
    assert [list(row.values()) for row in inlay.run(rows)] == [
        [1, "2026-01-02", "a/b c", "0.0"],
        [2, "2026-01-02", "a/b c", "0.0"],
        [3, "2026-01-03", None, "NaN"],
    ]
    inlay.run("UPDATE t SET city = 'moved' WHERE id = 2", "UPDATE t SET id = 30 WHERE id = 3")
    assert bag(inlay.table().scan().to_arrow().to_pylist()) == bag(
        [
            {"id": 1, "dt": date(2026, 1, 2), "city": "a/b c", "x": 0.0},
            {"id": 2, "dt": date(2026, 1, 2), "city": "moved", "x": 0.0},
            {"id": 30, "dt": date(2026, 1, 3), "city": None, "x": float("nan")},
        ]
    )
    assert len(list(lake.rglob("part-0"))) == 4


def test_a_hidden_partition_comes_from_the_rows_and_bounds_prune(inlay, tmp_path):
    for day in (1, 2):
        times = [datetime(2026, 1, day, hour) for hour in (0, 23)]
        write(tmp_path / f"in/{day}.parquet", id=[day, day], ts=times)
    write(tmp_path / "in/other.txt", id=[9])
    inlay.run("CREATE TABLE t (id BIGINT, ts TIMESTAMP) PARTITIONED BY (days(ts), bucket(4, id))")
    assert add(inlay, tmp_path / "in/*.parquet") == [2, 2]
    for condition in ("id = 2", "ts < '2026-01-02'"):
        assert "files=1 of 2" in str(inlay.run(f"EXPLAIN SELECT * FROM t WHERE {condition}"))
    inlay.run("CALL system.verify_table('t')")


def test_names_keep_their_meaning_in_old_files(inlay, tmp_path):
    inlay.run("CREATE TABLE t (id BIGINT, a STRING)")
    add(inlay, write(tmp_path / "1.parquet", id=[1], a=["first"]))
    inlay.run("ALTER TABLE t RENAME COLUMN a TO b", "ALTER TABLE t ADD COLUMN a STRING")
    add(inlay, write(tmp_path / "2.parquet", id=[2], b=["second"]))
    rows = [{"id": 1, "b": "first", "a": None}, {"id": 2, "b": "second", "a": None}]
    assert inlay.run("SELECT * FROM t ORDER BY id") == rows
    late = write(tmp_path / "3.parquet", id=[3], a=["third"])
    assert "means another column" in inlay.refusal(f"CALL system.add_files('t', '{late}')")


@pytest.mark.parametrize(
    ("path", "columns", "cause"),
    [
        ("f", {"id": [1], "p": [1], "extra": [1]}, "the table has no column extra"),
        ("f", {"id": ["1"], "p": [1]}, "its column id is Utf8"),
        ("f", {"id": [1], "p": [1], "d": [Decimal("1.234")]}, "its column d is Decimal"),
        ("f", {"id": [1, None], "p": [1, 1]}, "it has NULL in id"),
        ("f", {"p": [1]}, "it has no column id"),
        ("f", {"id": [1]}, "it has no column p"),
        ("f", {"id": [1, 2], "p": [1, 2]}, "several partitions"),
        ("p=one/f", {"id": [1]}, "no valid value for p"),
        ("p=1/d=2/f", {"id": [1]}, "d=… would be lost"),
        ("p=1/f", {"id": [1], "p": [2]}, "its rows and its folder differ in p"),
    ],
)
def test_a_file_that_does_not_fit_adds_none(inlay, tmp_path, path, columns, cause):
    inlay.run("CREATE TABLE t (id BIGINT NOT NULL, p BIGINT, d DECIMAL(9, 2)) PARTITIONED BY (p)")
    write(tmp_path / "in/good", id=[1], p=[1])
    bad = write(tmp_path / "in" / path, **columns)
    refusal = inlay.refusal(f"CALL system.add_files('t', '{tmp_path}/in')")
    assert str(bad) in refusal
    assert cause in refusal
    assert inlay.column("SELECT count(*) FROM t.snapshots") == [0]
    assert bad.exists()


def test_the_field_ids_of_another_table_are_not_misread(inlay, tmp_path):
    inlay.run("CREATE TABLE u AS SELECT 1 AS b, 2 AS a", "CREATE TABLE t (a BIGINT, b BIGINT)")
    [file] = inlay.column("SELECT file_path FROM u.files")
    copy = shutil.copy(file.removeprefix("file://"), tmp_path)
    assert "field id" in inlay.refusal(f"CALL system.add_files('t', '{copy}')")


def test_no_value_of_a_folder_is_lost_or_rounded(inlay, tmp_path):
    file = write(tmp_path / "d=1.239/f", id=[1])
    for layout, cause in [("", "would be lost"), ("PARTITIONED BY (d)", "more digits")]:
        inlay.run(f"CREATE OR REPLACE TABLE t (id BIGINT, d DECIMAL(9, 2)) {layout}")
        assert cause in inlay.refusal(f"CALL system.add_files('t', '{file}')")


def test_a_glob_through_a_link_finds_the_same_files(inlay, tmp_path):
    (tmp_path / "link").symlink_to(write(tmp_path / "in/f.parquet", id=[1]).parent)
    inlay.run("CREATE TABLE t (id BIGINT)")
    add(inlay, tmp_path / "in")
    assert "already a file" in inlay.refusal(f"CALL system.add_files('t', '{tmp_path}/link/*')")


def test_a_file_that_was_written_again_is_read_again(inlay, tmp_path):
    def load(first):
        return [
            f"COPY (SELECT value + {first} AS id FROM range(3)) TO '{tmp_path}/f.parquet'",
            f"CALL system.add_files('t', '{tmp_path}/f.parquet')",
        ]

    inlay.run("CREATE TABLE t (id BIGINT)", "BEGIN", *load(0), "ROLLBACK", *load(100))
    assert inlay.column("SELECT count(*) FROM t WHERE id = 101") == [1]


def test_plain_bytes_are_a_string_only_if_they_are_utf8(inlay, tmp_path):
    inlay.run("CREATE TABLE t (s STRING)")
    # One value alone would be read from the bounds.
    good = write(tmp_path / "good", s=[b"a", b"ok"])
    bad = write(tmp_path / "bad", s=[b"a", b"\xff\xfe"])
    assert "UTF-8" in inlay.refusal(f"CALL system.add_files('t', '{bad}')")
    add(inlay, good)
    assert inlay.column("SELECT s FROM t") == ["a", "ok"]
    good.write_bytes(bad.read_bytes())
    assert "UTF-8" in inlay.refusal("SELECT s FROM t")


@pytest.mark.parametrize("expires", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        "UPDATE t SET id = 3 WHERE id = 1",
        "CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'))",
    ],
)
def test_a_file_that_was_replaced_is_not_added_again(inlay, tmp_path, change, expires):
    file = write(tmp_path / "raw" / "a.parquet", id=[1, 2])
    inlay.run("CREATE TABLE t (id BIGINT)")
    add(inlay, file)
    inlay.run(change, *["CALL system.expire_snapshots('t', now())"] * expires)
    assert "was added to default.t before" in inlay.refusal(
        f"CALL system.add_files('t', '{file.parent}')"
    )
    assert inlay.column("SELECT count(*) FROM t") == [2]
    add(inlay, file, ", check_duplicate_files => false")
    assert inlay.column("SELECT count(*) FROM t") == [4]


def test_a_file_whose_rows_are_gone_is_added_again(inlay, tmp_path):
    file = write(tmp_path / "a.parquet", id=[1, 2])
    inlay.run("CREATE TABLE t (id BIGINT)")
    for _ in range(2):
        inlay.run("DELETE FROM t")
        add(inlay, file)
    assert inlay.column("FROM t") == [1, 2]


def test_a_file_that_was_replaced_within_its_own_commit_is_not_added_again(inlay, tmp_path):
    call = f"CALL system.add_files('t', '{write(tmp_path / 'a.parquet', id=[1, 2])}')"
    inlay.run("CREATE TABLE t (id BIGINT)", "BEGIN", call, "UPDATE t SET id = -id", "COMMIT")
    assert "was added to default.t before" in inlay.refusal(call)


def test_a_file_whose_addition_was_rolled_back_is_added_again(inlay, tmp_path):
    file = write(tmp_path / "a.parquet", id=[1])
    inlay.run("CREATE TABLE t AS SELECT 0 AS id", "ALTER TABLE t CREATE TAG good")
    add(inlay, file)
    good = "(SELECT snapshot_id FROM t.refs WHERE name = 'good')"
    inlay.run(f"CALL system.rollback_to_snapshot('t', {good})")
    add(inlay, file)
    assert inlay.column("FROM t ORDER BY id") == [0, 1]
