"""An UPDATE, a DELETE and a MERGE for any table, and what each should leave of its rows."""

from uuid import UUID


def literal(value):
    return f"'{value}'" if isinstance(value, str | UUID) else str(value)


def changes(rows):
    """Yields each statement on `t` with the rows after it. They go by the first key-like column."""
    key = next(name for name in rows[0] if any(type(r[name]) in (int, UUID) for r in rows))
    present = sorted({row[key] for row in rows if row[key] is not None})
    first, last = present[0], present[-1]
    new, newer = (UUID(int=1), UUID(int=2)) if isinstance(last, UUID) else (last + 1, last + 2)

    def replaced(old, value):
        return [row | {key: value} if row[key] == old else row for row in rows]

    rows = replaced(first, new)
    yield f'UPDATE t SET "{key}" = {literal(new)} WHERE "{key}" = {literal(first)}', rows

    copies = [row | {key: newer} for row in rows if row[key] == new]
    rows = replaced(new, first) + copies
    yield (
        f"""MERGE INTO t USING (SELECT * FROM t WHERE "{key}" = {literal(new)}) s ON false
            WHEN NOT MATCHED THEN INSERT ({", ".join(f'"{name}"' for name in rows[0])})
              VALUES ({", ".join(literal(newer) if n == key else f's."{n}"' for n in rows[0])})
            WHEN NOT MATCHED BY SOURCE AND t."{key}" = {literal(new)}
              THEN UPDATE SET "{key}" = {literal(first)}""",
        rows,
    )

    rows = replaced(newer, new)
    yield (
        f"""MERGE INTO t USING (SELECT DISTINCT "{key}" FROM t WHERE "{key}" = {literal(newer)}) s
            ON t."{key}" = s."{key}" WHEN MATCHED THEN UPDATE SET "{key}" = {literal(new)}""",
        rows,
    )

    rows = [row for row in rows if row[key] != last]
    yield f'DELETE FROM t WHERE "{key}" = {literal(last)}', rows
