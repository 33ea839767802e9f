"""`erase` names what would keep a trace, and then changes nothing."""

import os
import shutil
import uuid
from pathlib import Path

import pyarrow as pa
import pytest

from people import ADA, erase, lend
from traces import traces

ERASE = erase(ADA.condition())
ROWS = "FROM t ORDER BY id"
CREATE = "CREATE TABLE t AS SELECT 1::BIGINT AS id, 'a' AS email"
INSERT = f"INSERT INTO t VALUES (2, '{ADA.old_email}'), (3, 'c')"
RENAME = f"UPDATE t SET email = '{ADA.email}' WHERE id = 2"


def refusal(warehouse, statement=ERASE):
    """The message, which a dry run gives too. No file of a table changes."""

    def files():
        return {file: size for file, size in warehouse.files().items() if "catalog.db" not in file}

    before, message = files(), warehouse.refusal(statement)
    assert warehouse.refusal(statement[:-1] + ", dry_run => true)") == message
    assert "nothing was changed" in message
    assert files() == before
    return message


def data_file(warehouse, condition="id = 2"):
    return Path(warehouse.value(f"SELECT _file FROM t WHERE {condition}").removeprefix("file://"))


def test_tags_and_branches(local):
    local.run(CREATE, "CREATE INDEX ON t (email)", "ALTER TABLE t CREATE TAG before_her", INSERT)
    local.run("ALTER TABLE t CREATE TAG old_address", RENAME, "ALTER TABLE t CREATE BRANCH work")
    message = refusal(local)
    assert "the tag 'old_address'" in message
    assert "the branch 'work'" in message
    assert "before_her" not in message

    before = local.data_files()
    [forecast] = local.run(erase(ADA.condition(), drop_refs=True, dry_run=True))
    assert local.data_files() == before
    [done] = local.run(erase(ADA.condition(), drop_refs=True))
    assert (forecast[1:3], forecast[5]) == (done[1:3], done[5]) == ((1, 1), "old_address, work")
    assert traces(local.folder, ADA.email, ADA.old_email) == set()
    assert local.run("FROM t VERSION AS OF 'before_her'") == [(1, "a")]
    assert local.run(ROWS) == [(1, "a"), (3, "c")]


def test_rows_that_are_only_on_a_branch_of_an_empty_table(local):
    local.run(
        "CREATE TABLE t (id BIGINT, email STRING)",
        "ALTER TABLE t CREATE BRANCH load",
        f"INSERT INTO t.branch_load VALUES (2, '{ADA.email}')",
    )
    assert "the branch 'load'" in refusal(local)
    local.run(erase(ADA.condition(), drop_refs=True))
    assert traces(local.folder, ADA.email) == set()


def test_properties(local):
    both = "'gc.enabled' = 'false', 'inlay.append-only' = 'true'"
    local.run(CREATE, INSERT, RENAME, f"ALTER TABLE t SET TBLPROPERTIES ({both})")
    message = refusal(local)
    assert "gc.enabled = false" in message
    assert "append-only" in message


@pytest.mark.parametrize("is_expired", [False, True])
def test_adopted_files(local, tmp_path, is_expired):
    hers, other = tmp_path / "raw" / "hers.parquet", tmp_path / "raw" / "other.parquet"
    hers.parent.mkdir()
    local.run(
        f"COPY (FROM (VALUES (2, '{ADA.email}'), (3, 'c')) v(id, email)) TO '{hers}'",
        f"COPY (SELECT 4 AS id, 'd' AS email) TO '{other}'",
        CREATE,
        f"CALL system.add_files('t', '{hers.parent}')",
    )
    message = refusal(local)
    assert f"{hers} has the rows" in message
    assert str(other) not in message

    local.run("CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'))")
    if is_expired:
        local.run("CALL system.expire_snapshots('t', now())")
    assert f"{hers} has the rows" in refusal(local)
    hers.unlink()
    assert str(other) in local.warnings(ERASE)
    assert traces(local.folder, ADA.email) == set()
    assert other.exists()
    assert local.run(ROWS) == [(1, "a"), (3, "c"), (4, "d")]


def test_a_table_that_shares_a_file(local):
    local.run(CREATE)
    lend(local, pa.table({"id": [2], "email": [ADA.email]}), "copy")
    assert "the table default.copy needs files" in refusal(local)
    # The file is then an orphan that only the other table keeps.
    local.run("DELETE FROM t WHERE id = 2", "CALL system.expire_snapshots('t', now())")
    assert "the table default.copy needs files" in refusal(local)


def test_files_that_others_left_in_the_folder(local):
    local.run(CREATE, INSERT, RENAME)
    file = data_file(local)
    backup = shutil.copy(file, file.with_suffix(".bak"))
    pending = shutil.copy(file, file.with_name(f"00000-7-{uuid.uuid4()}-00001.parquet"))
    abandoned = shutil.copy(file, file.with_name(f"00000-8-{uuid.uuid4()}-00001.parquet"))
    os.utime(abandoned, (0, 0))
    message = refusal(local)
    assert [str(one) in message for one in (backup, pending, abandoned)] == [True, True, False]
    backup.unlink()
    local.run(erase(ADA.condition(), allow_recent=True))
    assert traces(local.folder, ADA.email, ADA.old_email) == set()


def test_a_parquet_backup_in_the_folder(local):
    local.run(CREATE, INSERT, RENAME)
    file = data_file(local)
    backup = file.parent.parent / "backup" / "people-2025.parquet"
    backup.parent.mkdir()
    shutil.copy(file, backup)
    assert str(backup) in refusal(local)
    assert backup.exists()
