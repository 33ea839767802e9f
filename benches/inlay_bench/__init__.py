"""Inlay's benchmark, started by `benches/run`.

- `workload` says what a table, a change and a suite are; `suites` holds the suites.
- `engines` applies a change, each engine through its own API.
- `measure` times the runs, `oracle` checks their rows, and `report` prints the tables.
  `targets` judges a figure, and `chart` draws the times.
- `shell` runs the `inlay` binary, through `launcher`.
- `ageing` scans a table after many changes, `scale` changes very large tables, `upserts` makes
  many small changes, and `changes` reads the change feed and applies change events. Their workloads
  have many steps, so each is a function that returns its part of the report.
- `tpch` is the suite of queries. It changes no row, so it has no engines.
- `memory` works under a small limit, `growth` looks for cliffs, and `sharing` changes a row on XFS.

A new workload is an entry in a suite. A new suite or engine is a module, and an entry in `SUITES`
or `ENGINES`.
"""
