"""The dbt adapter of Inlay. Its SQL is in the macros of `dbt.include.inlay`.

- `credentials`: the keys of a profile.
- `connections`: opens sessions, runs statements and cancels them.
- `adapter`: what dbt and the macros ask about schemas, tables and types.
- `config`: the config that a model may have.
- `partitioning`: reads partition fields, from config and from a table.
- `column`: Inlay's types, as dbt classifies them.
- `seeds`: the types and values of a seed.
"""

from dbt.adapters.base.plugin import AdapterPlugin
from dbt.include.inlay import PACKAGE_PATH

from .adapter import InlayAdapter
from .credentials import InlayCredentials

Plugin = AdapterPlugin(
    adapter=InlayAdapter,  # type: ignore[arg-type]
    credentials=InlayCredentials,
    include_path=PACKAGE_PATH,
)
