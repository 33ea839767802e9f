"""Java's REST catalog behind a proxy, which gives it the faults and the features that it lacks."""

from dataclasses import replace

import pytest

from inlay_bench.servers import proxy


@pytest.fixture
def front(java):
    with proxy(java.url) as front:
        yield front


@pytest.fixture
def proxied(rest, java, front):
    """The warehouse `rest`, reached through `front`."""
    return replace(rest, catalog=rest.catalog.replace(java.url, front.url))
