"""Warehouses by name, from `config.toml` and from `.pyiceberg.yaml`."""

import json
import os
import subprocess

import pyarrow as pa
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import inlaydb
from inlay_bench.servers import Reply, proxy

USAGE = 2


@pytest.fixture
def home(tmp_path, monkeypatch):
    for variable in list(os.environ):
        if variable.startswith(("PYICEBERG_", "XDG_CONFIG_", "INLAY_CONFIG")):
            monkeypatch.delenv(variable)
    (tmp_path / ".config/inlay").mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path / "elsewhere")
    return tmp_path


@pytest.fixture
def config(home):
    return home / ".config/inlay/config.toml"


@pytest.fixture
def shell(inlay_binary):
    def run(name, script, *flags, code=0):
        command = [inlay_binary, "--named", name, "--format", "csv", "-q", "-c", script, *flags]
        done = subprocess.run(command, capture_output=True, encoding="utf-8")
        assert done.returncode == code, done.stderr
        return done.stderr if code else done.stdout.split()[1:]

    return run


def test_a_name_stands_for_its_flags_and_flags_come_first(config, home, shell):
    config.write_text("""
        version = 1

        [warehouses.dev]
        location = "~/lake"
        catalog = "sqlite:dev.db"
        catalog-name = "lake"
        threads = 3
        memory-limit = "2GB"
        properties = { s3.path-style-access = true, "s3.region" = "north" }

        [warehouses.safe]
        catalog = "sqlite:dev.db"
        catalog-name = "lake"
        read-only = true
    """)
    [file] = shell("dev", "CREATE TABLE t AS SELECT 1 AS n; SELECT _file FROM lake.default.t")
    assert f"{home}/lake/default/t-" in file
    assert config.with_name("dev.db").exists()
    threads = "SHOW datafusion.execution.target_partitions"
    assert [shell("dev", threads, *flags)[0][-1] for flags in ([], ["--threads", "5"])] == [
        "3",
        "5",
    ]
    assert "read-only" in shell("safe", "DELETE FROM t", code=1)
    with inlaydb.connect(named="safe") as db:
        assert db.sql("FROM t").fetchall() == [(1,)]
    assert "; there are dev, safe" in shell("prod", "SELECT 1", code=USAGE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[warehouses.a]\nproperties.token = 'hush", "line 2"),
        ("[warehouses.a]\nlocaton = 'x'", "unknown field `locaton`"),
        ("[warehouse.a]\nlocation = 'x'", "unknown field `warehouse`"),
        ("[warehouses.a]\nthreads = 2", "needs a location or a catalog"),
        ("[warehouses.a]\nlocation = 'x'\nmemory-limit = '1'", "such as 512MB"),
        ("[warehouses]\na = 'postgres://me:hush@db'", "line 2: a value is not a map"),
        ("[warehouses.a]\nproperties = 'token=hush'", "a value is not a map"),
        ("version = 2", "later Inlay"),
    ],
)
def test_a_fault_in_the_file_is_named_without_its_secrets(config, shell, text, cause):
    config.write_text(text)
    message = shell("a", "SELECT 1", code=USAGE)
    assert cause in message
    assert "hush" not in message


def test_a_sql_catalog_of_pyiceberg(home, shell):
    own = {"uri": f"sqlite:///{home}/ice.db", "warehouse": f"file://{home}/ice"}
    (home / "ice").mkdir()
    (home / ".pyiceberg.yaml").write_text(f"""
max-workers: 2
catalog:
  nested:
    ssl:
      cabundle: x
  hive:
    type: hive
  local:
    type: sql
    uri: {own["uri"]}
    warehouse: {own["warehouse"]}
    py-io-impl: pyiceberg.io.pyarrow.PyArrowFileIO
""")
    with SqlCatalog("local", **own) as catalog:
        catalog.create_namespace("s")
        table = catalog.create_table("s.t", pa.schema({"n": pa.int64()}))
        shell("local", "INSERT INTO s.t VALUES (7)")
        assert table.refresh().scan().to_arrow()["n"].to_pylist() == [7]
    assert "of the type hive" in shell("hive", "SELECT 1", code=USAGE)
    assert ".pyiceberg.yaml" in shell("nested", "SELECT 1", code=USAGE)
    assert "there are nested, hive, local" in shell("absent", "SELECT 1", code=USAGE)


def test_a_rest_catalog_of_pyiceberg_with_its_variables(home, shell, monkeypatch):
    with proxy("") as server:
        server.answer = lambda _: Reply(200, json.dumps({"defaults": {}, "overrides": {}}).encode())
        text = f"catalog:\n  my-lake:\n    uri: {server.url}\n    warehouse: 0123\n    token: old\n"
        (home / "elsewhere/.pyiceberg.yaml").write_text(text)
        monkeypatch.setenv("PYICEBERG_CATALOG__MY_LAKE__TOKEN", "newer")
        shell("my-lake", "SELECT 1")
        first = server.take()[0]
    assert (first.path, first.headers["authorization"]) == (
        "/v1/config?warehouse=0123",
        "Bearer newer",
    )
