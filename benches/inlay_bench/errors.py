"""The one way in which the benchmark gives up."""


class BenchmarkError(Exception):
    """A run failed or gave a wrong result, so no figure may be reported."""


class StatementError(BenchmarkError):
    """Inlay's shell did not finish its statements."""
