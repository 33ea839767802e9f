"""`docs/functions.md` names every function of a session, and its example gives what it shows."""

import re
from pathlib import Path

PAGE = (Path(__file__).parents[1] / "docs" / "functions.md").read_text(encoding="utf-8")


def test_the_page_names_every_function(local):
    rows = local.run("SELECT DISTINCT routine_name FROM information_schema.routines")
    known = {name for (name,) in rows}
    named = set(re.findall(r"`(\w+)[`(]", PAGE))
    named |= {name.replace("array_", "list_", 1) for name in named}

    assert {"year", "max_by", "coalesce"} <= known
    assert known - named == set()


def test_each_call_in_a_table_is_of_a_function(local):
    rows = local.run("SELECT DISTINCT routine_name FROM information_schema.routines")
    calls = re.findall(r"^\| `(\w+)\((?!list, x ->)", PAGE, re.MULTILINE)

    assert len(calls) > 100
    assert set(calls) - {name for (name,) in rows} == set()


def test_the_example_gives_what_its_comments_say(local):
    script = re.findall(r"^```sql\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)[0]
    setup, query = script.split("\n\n")
    local.run(setup)

    [row] = local.run(query)

    assert [str(value) for value in row] == re.findall(r"-- (\S+)", query)


def test_show_functions_lists_them_all_or_by_a_pattern(local):
    rows = local.run("SELECT DISTINCT routine_name FROM information_schema.routines")
    listed = {row[0] for row in local.run("SHOW FUNCTIONS")}

    assert {name for (name,) in rows} <= listed
    # The information schema lacks these.
    assert {"any_match", "explode"} <= listed
    assert {row[0] for row in local.run("SHOW FUNCTIONS LIKE 'max_b%'")} == {"max_by"}
