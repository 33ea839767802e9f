"""The example project, through the `dbt` command."""

import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import inlaydb

EXAMPLE = Path(__file__).parents[2] / "examples" / "dbt"


def build(project):
    dbt = Path(sys.executable).with_name("dbt")
    run = subprocess.run([dbt, "build"], cwd=project, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "PASS=9 WARN=0 ERROR=0" in run.stdout
    assert "WARNING" not in run.stdout


def test_a_second_build_takes_up_a_changed_order(tmp_path):
    outputs = shutil.ignore_patterns("logs", "target", "warehouse")
    project = shutil.copytree(EXAMPLE, tmp_path / "shop", ignore=outputs)
    build(project)
    seed = project / "seeds" / "raw_orders.csv"
    lines = seed.read_text().splitlines()
    lines[3] = "3,Oslo,cancelled,7.25,2026-08-01 11:05:00,2026-08-03 09:00:00"
    seed.write_text("\n".join(lines))

    build(project)

    with inlaydb.connect(project / "warehouse") as db:
        assert db.sql("from shop.revenue order by city").fetchall() == [
            ("Graz", 1, Decimal("40.00")),
            ("Oslo", 1, Decimal("12.50")),
        ]
        history = "select status from shop.order_history where order_id = 3 order by dbt_valid_from"
        assert db.sql(history).fetchall() == [("placed",), ("cancelled",)]
