"""The keys of a profile, and the sessions that it opens."""

from threading import Timer

import pytest
from dbt.adapters.contracts.connection import Connection
from dbt.adapters.inlay.credentials import InlayCredentials
from dbt.tests.util import get_connection, run_dbt, run_dbt_and_capture
from dbt_common.exceptions import DbtDatabaseError, DbtRuntimeError

import inlaydb


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "needs warehouse, named or catalog"),
        ({"warehouse": "w", "memory": "1GB"}, "has no key memory"),
        ({"warehouse": "w", "database": "a", "catalog_name": "b"}, "give only one"),
    ],
)
def test_a_wrong_profile_is_refused(keys, message):
    with pytest.raises(DbtRuntimeError, match=message):
        InlayCredentials.from_dict(keys)


@pytest.mark.parametrize(
    "catalog", ["postgres://me:hu/sh@db/lake", "postgres://me@db/lake?password=hush"]
)
def test_a_catalog_is_shown_without_its_password(catalog):
    shown = dict(InlayCredentials(catalog=catalog).connection_info())
    assert shown["catalog"] == "postgres://me@db/lake"


class TestProfile:
    @pytest.fixture(scope="class")
    def dbt_profile_target(self, dbt_profile_target):
        properties = {"s3.access-key-id": "me", "s3.secret-access-key": "hush-hush"}
        keys = {"catalog_name": "lake", "memory_limit": "1GB", "engine_threads": 1}
        return {**dbt_profile_target, **keys, "properties": properties}

    def test_debug_connects_and_shows_no_secret(self, project):
        _, output = run_dbt_and_capture(["debug", "--connection"])
        assert "database: lake" in output
        assert "memory_limit: 1GB" in output
        assert "hush" not in output

    def test_another_thread_can_cancel_a_statement(self, project):
        with get_connection(project.adapter) as connection:
            assert connection.handle
            Timer(0.2, project.adapter.cancel_open_connections).start()
            with pytest.raises(DbtDatabaseError, match="dbt cancelled the statement"):
                project.adapter.execute("select sum(value % 7) from range(3000000000)")


class TestNamedWarehouse:
    @pytest.fixture(scope="class")
    def dbt_profile_target(self, dbt_profile_target, tmp_path_factory):
        config = tmp_path_factory.mktemp("config") / "config.toml"
        location = f"location = '{dbt_profile_target['warehouse']}'"
        config.write_text(
            f"[warehouses.lake]\n{location}\n[warehouses.pond]\n{location}\ncatalog-name = 'other'"
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("INLAY_CONFIG", str(config))
            yield {"type": "inlay", "named": "lake"}

    @pytest.fixture(scope="class")
    def models(self):
        return {"one.sql": "select 1 as id"}

    def test_a_model_is_built_there(self, project):
        run_dbt(["run"])
        with inlaydb.connect(named="lake") as db:
            assert db.sql(f"from {project.test_schema}.one").fetchall() == [(1,)]

    def test_a_catalog_of_another_name_must_be_named_in_the_profile(self, project):
        connection = Connection("inlay", "probe", InlayCredentials(named="pond"))
        with pytest.raises(DbtDatabaseError, match="add `catalog_name: other` to the profile"):
            project.adapter.connections.open(connection)
