"""A table of people with a past, and the two who are to be erased from it.

Their values sort after all others, and are short enough to be bounds in full.
"""

import shutil
from dataclasses import dataclass

import pyarrow.parquet as pq


@dataclass(frozen=True)
class Person:
    id: int
    old_email: str
    email: str
    old_phone: str
    phone: str
    hamlet: str

    def values(self):
        return self.id, self.old_email, self.email, self.old_phone, self.phone, self.hamlet

    def condition(self):
        return f"email = '{self.email}'"


ADA = Person(0x5A5B5C5D5E5F6061, "zy-ada@old.no", "zy-ada@new.no", "zy-471", "zy-472", "zyvik")
BOB = Person(0x6A6B6C6D6E6F7071, "zz-bob@old.no", "zz-bob@new.no", "zz-481", "zz-482", "zzdal")
OTHERS = "SELECT * FROM t WHERE id < 1000000 ORDER BY id, n"


def erase(condition, table="t", **options):
    more = "".join(f", {name} => {str(value).lower()}" for name, value in options.items())
    quoted = condition.replace("'", "''")
    return f"CALL system.erase(table => '{table}', where => '{quoted}'{more})"


def apply(events, more=""):
    columns = "v(id, email, phone, city, n, op, lsn)"
    return f"""APPLY CHANGES INTO t FROM (SELECT * FROM ({events}) {columns}) KEYS (id)
        APPLY AS DELETE WHEN op = 'd' SEQUENCE BY lsn COLUMNS * EXCEPT (op, lsn) {more}"""


def crowd(lsn, condition="true"):
    return f"""SELECT value AS id, 'p' || value || '@x.no' AS email, 'tel-' || value % 7 AS phone,
        'c' || value % 2 AS city, {lsn} AS n, 'u' AS op, {lsn} AS lsn
        FROM range(200) WHERE {condition}"""


def event(person, email, phone, city, lsn, op="u"):
    return f"SELECT {person.id}, '{email}', '{phone}', '{city}', 0, '{op}', {lsn}"


def populate(warehouse, version=2, mode="pages"):
    """Both people move, and get other addresses and numbers. A killed writer leaves a file."""
    both = ADA, BOB
    first = [event(one, one.old_email, one.old_phone, one.hamlet, 1) for one in both]
    moved = [event(one, one.old_email, one.old_phone, "c0", 2) for one in both]
    renamed = [event(one, one.email, one.phone, "c0", 3) for one in both]
    warehouse.run(
        f"""CREATE TABLE t (id BIGINT, email STRING, phone STRING, city STRING, n BIGINT)
        PARTITIONED BY (city) TBLPROPERTIES ('format-version' = '{version}',
          'inlay.rewrite' = '{mode}', 'inlay.defer-from-bytes' = '0', 'inlay.fold-at-share' = '0.3',
          'write.parquet.page-row-limit' = '40',
          'write.parquet.bloom-filter-enabled.column.email' = 'true',
          'write.parquet.bloom-filter-fpp.column.email' = '0.00001')""",
        "CREATE INDEX ON t (email)",
        apply(" UNION ALL ".join([crowd(1), first[0]])),
        apply(first[1]),
        apply(" UNION ALL ".join([crowd(2, "value < 0"), *moved])),
        "CALL system.rewrite_data_files('t', options => map('rewrite-all', 'true'))",
        apply(" UNION ALL ".join([crowd(3, "value % 50 < 2"), *renamed])),
        "UPDATE t SET n = n + 1 WHERE id = 6 OR id > 1000000",
    )
    file = warehouse.value(f"SELECT _file FROM t WHERE id = {ADA.id}").removeprefix("file://")
    shutil.copy(file, file.rsplit("/", 1)[0] + "/left-behind.parquet")


def lend(warehouse, rows, borrower):
    """Has PyIceberg give a file in the folder of `t` both to that table and to a new one."""
    [folder] = warehouse.folder.glob("default/t-*/data")
    pq.write_table(rows, folder / "both.parquet", compression="zstd")
    with warehouse.pyiceberg() as catalog:
        catalog.create_table(("default", borrower), rows.schema)
        for name in ("t", borrower):
            catalog.load_table(("default", name)).add_files([f"file://{folder}/both.parquet"])
