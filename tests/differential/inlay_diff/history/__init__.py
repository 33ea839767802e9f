"""Histories: writes to one table that are committed, so that each meets the files of the last.

- `steps` makes the table and the steps of a seed.
- `replay` runs them in both engines, and stops at a `failure`, which `shrink` makes small.
- `rows` pairs Inlay's rows with DuckDB's, `lineage` checks their ids and sequence numbers, and
  `feed` the change feed. `events` tells from their files what Inlay did.
"""
