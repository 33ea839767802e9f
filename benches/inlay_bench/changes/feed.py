"""The change feed of an UPDATE of one row, beside Spark's changelog of the same UPDATE."""

from dataclasses import dataclass

from .. import duck, markdown, oracle, sql, targets
from ..engines.inlay import Inlay
from ..engines.spark import TABLE, Spark
from ..loaded_engine import load
from ..markdown import LEFT, RIGHT, megabytes, milliseconds
from ..parts import Setup
from ..suites import store_sales
from ..targets import AtLeast, AtMost, Figure
from ..timing import Run, best
from ..workload import Table, Update

KINDS = (Inlay, Spark)
SHARE_TARGET, SPEED_TARGET = AtMost(2), AtLeast(20)
IMAGES = ("update_preimage", "update_postimage")


@dataclass(frozen=True)
class _Result:
    run: Run
    file_bytes: int
    bytes_read: int | None = None
    bytes_read_of_few: int | None = None
    """If only the key and the changed column are selected."""


def measure(setup: Setup) -> list[str]:
    table = setup.store_sales()
    update = store_sales.update_one(table)
    images = _Images(table, update)
    ours, theirs = {}, {}
    for kind in setup.engines:
        engine = load(kind, "updated", table, setup.folder, setup.inlay)
        if isinstance(engine, Inlay):
            ours[kind.title] = _in_inlay(engine, update, images, setup.runs)
        elif isinstance(engine, Spark):
            theirs[kind.title] = _in_spark(engine, update, images, setup.runs)

    figures = []
    for title, own in ours.items():
        for columns, read, target in (
            ("all columns", own.bytes_read, SHARE_TARGET),
            ("the key and the changed column", own.bytes_read_of_few, None),
        ):
            if read is not None:
                what = f"{title}: share of the file read for {columns}"
                figures.append(Figure(what, 100 * read / own.file_bytes, target, "%"))
        for peer in theirs.values():
            ratio = peer.run.seconds / own.run.seconds
            figures.append(Figure(f"{title}: faster than Spark", ratio, SPEED_TARGET))
    rows = [
        [
            title,
            milliseconds(result.run.seconds),
            megabytes(result.file_bytes),
            "" if result.bytes_read is None else f"{result.bytes_read / 1e6:.2f}",
        ]
        for title, result in (ours | theirs).items()
    ]
    header = ["", "Time, ms", "File, MB", "Read, MB"]
    return [
        f"All columns of the change feed of a one-row UPDATE in {store_sales.SUITE.title}. Best of "
        f"{setup.runs}. Inlay runs in a new shell each time, and its bytes are all that its "
        "process reads. Spark runs `create_changelog_view` with the table's key and reads the "
        "view, in a JVM that has done so before. DuckDB checked the two rows of each.",
        markdown.table(header, [LEFT, RIGHT, RIGHT, RIGHT], rows),
        targets.table(figures),
    ]


class _Images:
    """The row before and after the update, as DuckDB works them out."""

    def __init__(self, table: Table, update: Update) -> None:
        self.key = table.key
        ends = sql.literal(table.rows), oracle.relation_after(table, update)
        with duck.connect() as connection:
            self.columns = ", ".join(duck.columns(connection, table.rows))
            self.expected = [
                oracle.fingerprint(connection, f"(FROM {own} EXCEPT ALL FROM {other})")
                for own, other in (ends, reversed(ends))
            ]

    def check(self, files: str, kinds: tuple[str, str], title: str) -> None:
        feed = f"read_parquet({sql.literal(files)})"
        with duck.connect() as connection:
            found = [
                oracle.fingerprint(
                    connection, f"(SELECT {self.columns} FROM {feed} WHERE _change_type = '{kind}')"
                )
                for kind in kinds
            ]
            (count,) = duck.one_row(connection, f"SELECT count(*) FROM {feed}")
        oracle.check((count, found), (2, self.expected), f"{title} gives wrong changes")


def _in_inlay(engine: Inlay, update: Update, images: _Images, runs: int) -> _Result:
    name, file_bytes = engine.table_name, engine.data_file().stat().st_size
    engine.shell.execute(f"ALTER TABLE {name} CREATE TAG loaded", sql.statement(name, update))
    query = f"SELECT * FROM table_changes('{name}', 'loaded')"
    exported = engine.folder / "feed.parquet"
    engine.shell.execute(f"COPY ({query}) TO {sql.literal(exported)}")
    images.check(str(exported), IMAGES, engine.title)
    outcomes = [engine.shell.execute(query) for _ in range(runs)]
    for outcome in outcomes:
        kinds = tuple(row["_change_type"] for row in outcome.rows)
        oracle.check(kinds, IMAGES, f"{engine.title} gives wrong changes")
    few = engine.shell.execute(query.replace("*", ", ".join([*images.key, *update.values])))
    run = best(outcome.run for outcome in outcomes)
    return _Result(run, file_bytes, outcomes[0].bytes_read, few.bytes_read)


def _in_spark(engine: Spark, update: Update, images: _Images, runs: int) -> _Result:
    file_bytes, exported = engine.data_file().stat().st_size, engine.folder / "feed"
    key = ", ".join(map(sql.literal, images.key))
    view = (
        f"CALL lake.system.create_changelog_view(table => '{TABLE}', changelog_view => 'feed', "
        f"options => map('start-snapshot-id', '{engine.snapshot_id()}'), "
        f"identifier_columns => array({key}))"
    )
    export = f"INSERT OVERWRITE DIRECTORY {sql.literal(exported)} USING parquet SELECT * FROM feed"
    first = [sql.statement(TABLE, update), view, export]
    timed = engine.execute(*first, *[view, "SELECT * FROM feed"] * runs)[len(first) :]
    images.check(f"{exported}/*.parquet", ("UPDATE_BEFORE", "UPDATE_AFTER"), engine.title)
    both = zip(timed[::2], timed[1::2], strict=True)
    return _Result(best(Run(made.seconds + read.seconds) for made, read in both), file_bytes)
