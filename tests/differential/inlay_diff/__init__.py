"""The differential tester, started by `scripts/differential`. `docs/testing.md` is its manual.

- `tables` makes the tables of a seed from `values`, and `grammar` makes its statements.
- `storage` gives the tables of a seed their format and their mode of rewriting.
- `tree` is a statement, which prints in either dialect. `datatypes` has the types of its nodes.
- `engines` runs one in `duck` and in a `shell` for each of the `variants`.
- `answers` compares rows. `judge` gives the verdict, and may accept one of the `explanations`.
- `shrink` makes a failing case small, and `report` prints it.
- `history` commits one write after another, and checks row ids too.
- `campaign` does all this for each seed.
"""
