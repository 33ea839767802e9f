"""dbt's adapter tests of snapshots."""

import pytest
from dbt.tests.adapter.simple_snapshot import (
    new_record_check_mode,
    new_record_dbt_valid_to_current,
    new_record_timestamp_mode,
    test_snapshot,
    test_various_configs,
)
from dbt.tests.adapter.simple_snapshot import test_ephemeral_snapshot_hard_deletes as hard_deletes
from dbt.tests.util import run_sql_with_adapter


class SourceInFormat3:
    """These tests give their source a column with a default, which only format 3 can hold."""

    @pytest.fixture(scope="class")
    def source_create_sql(self):
        return hard_deletes._source_create_sql.replace(
            ";", " tblproperties ('format-version' = '3')"
        )


class TestSimpleSnapshot(test_snapshot.BaseSimpleSnapshot):
    pass


class TestSnapshotCheck(test_snapshot.BaseSnapshotCheck):
    pass


class TestSnapshotNewRecordCheckMode(new_record_check_mode.BaseSnapshotNewRecordCheckMode):
    pass


class TestSnapshotNewRecordDbtValidToCurrent(
    new_record_dbt_valid_to_current.BaseSnapshotNewRecordDbtValidToCurrent
):
    pass


class TestSnapshotNewRecordTimestampMode(
    new_record_timestamp_mode.BaseSnapshotNewRecordTimestampMode
):
    pass


class TestSnapshotEphemeralHardDeletes(
    SourceInFormat3, hard_deletes.BaseSnapshotEphemeralHardDeletes
):
    pass


class TestSnapshotNewColumnTimestampStrategy(
    SourceInFormat3, hard_deletes.BaseSnapshotNewColumnTimestampStrategy
):
    pass


class TestSnapshotNewColumnSpecificCheckCols(
    SourceInFormat3, hard_deletes.BaseSnapshotNewColumnSpecificCheckCols
):
    pass


class TestSnapshotNewColumnWithDeletes(
    SourceInFormat3, hard_deletes.BaseSnapshotNewColumnWithDeletes
):
    pass


class TestSnapshotColumnNames(test_various_configs.BaseSnapshotColumnNames):
    pass


class TestSnapshotColumnNamesFromDbtProject(
    test_various_configs.BaseSnapshotColumnNamesFromDbtProject
):
    @pytest.fixture(autouse=True)
    def expected_table_in_lower_case(self, monkeypatch):
        """The test counts on PostgreSQL to fold `TEST_VALID_TO`, whose case Inlay keeps."""
        sql = test_various_configs.create_snapshot_expected_sql.lower()
        monkeypatch.setattr(test_various_configs, "create_snapshot_expected_sql", sql)


class TestSnapshotInvalidColumnNames(test_various_configs.BaseSnapshotInvalidColumnNames):
    pass


class TestSnapshotDbtValidToCurrent(test_various_configs.BaseSnapshotDbtValidToCurrent):
    @pytest.fixture(autouse=True)
    def rows_in_order_of_insertion(self, monkeypatch):
        """The test picks rows by position from a query without an `ORDER BY`."""
        order = "order by row_number() over (partition by id order by test_valid_from), id"
        monkeypatch.setattr(
            test_various_configs,
            "run_sql_with_adapter",
            lambda adapter, sql, fetch: run_sql_with_adapter(adapter, f"{sql} {order}", fetch),
        )


class TestSnapshotMultiUniqueKey(test_various_configs.BaseSnapshotMultiUniqueKey):
    pass
