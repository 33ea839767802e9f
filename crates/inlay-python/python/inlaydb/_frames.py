"""Takes a frame over, in a form in which it loses no column and is not refused."""

from collections.abc import Sized
from typing import Any, Protocol

from . import _native
from ._errors import ProgrammingError


class Frame(Protocol):
    """Anything with the Arrow C stream interface."""

    def __arrow_c_stream__(self, requested_schema: None = None) -> object: ...


def imported(frame: Frame) -> _native.Frame:
    kind = type(frame)
    if not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(
            f"a {kind.__name__} is no frame: it lacks the method __arrow_c_stream__, "
            "which those of pandas, Polars, PyArrow and DuckDB have"
        )
    if hasattr(kind, "to_frame") or hasattr(kind, "chunks"):
        raise TypeError(f"a {kind.__name__} is one column; put it into a frame, as to_frame() does")
    # One that knows its length is in memory.
    is_whole = isinstance(frame, Sized)
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    if "pandas" in libraries:
        frame = _of_pyarrow(_with_plain_periods(_with_index(frame)))
    elif "pyarrow" in libraries:
        frame = _of_pyarrow(frame)
    elif "polars" in libraries:
        frame = _of_polars(frame)
    return _native.Frame(frame, is_whole)


def _with_index(frame: Any) -> Any:
    """pandas leaves out even a named index, if its values are evenly spaced."""
    import pandas

    named = [name for name in frame.index.names if name is not None]
    for name in filter(frame.columns.__contains__, named):
        if not frame.index.get_level_values(name).equals(pandas.Index(frame[name])):
            raise ProgrammingError(
                f"the frame's index and its column {name} have one name and different values; "
                "rename one, or call reset_index(drop=True)"
            )
    new = [name for name in named if name not in frame.columns]
    return (frame.reset_index(new) if new else frame).reset_index(drop=True)


def _with_plain_periods(frame: Any) -> Any:
    """As categories they would pass for integers, and not be refused."""
    import pandas

    inner = {name: of.categories.dtype for name, of in frame.dtypes.items() if of == "category"}
    casts = {name: of for name, of in inner.items() if isinstance(of, pandas.PeriodDtype)}
    return frame.astype(casts) if casts else frame


def _of_pyarrow(frame: Any) -> Any:
    """Rust's Arrow applies the offset of a slice twice to a struct within it. A copy has none."""
    import pyarrow

    def has_sliced_struct(values: Any, is_in_slice: bool = False) -> bool:
        is_sliced = is_in_slice or values.offset > 0
        if pyarrow.types.is_struct(values.type):
            fields = map(values.field, range(values.type.num_fields))
            return is_sliced or any(map(has_sliced_struct, fields))
        return hasattr(values, "values") and has_sliced_struct(values.values, is_sliced)

    def safe(values: Any) -> Any:
        return pyarrow.concat_arrays([values]) if has_sliced_struct(values) else values

    reader = pyarrow.RecordBatchReader.from_stream(frame)
    if not any(map(pyarrow.types.is_nested, reader.schema.types)):
        return reader
    columns = (list(map(safe, batch.columns)) for batch in reader)
    batches = (pyarrow.record_batch(own, schema=reader.schema) for own in columns)
    return pyarrow.RecordBatchReader.from_batches(reader.schema, batches)


def _of_polars(frame: Any) -> Any:
    """Polars gives a column of the type Null a buffer, which Rust's Arrow refuses."""
    import polars

    def typed(of: Any) -> Any:
        if isinstance(of, polars.List):
            return polars.List(typed(of.inner))
        if isinstance(of, polars.Array):
            return polars.Array(typed(of.inner), of.size)
        if isinstance(of, polars.Struct):
            return polars.Struct({field.name: typed(field.dtype) for field in of.fields})
        return polars.String if of == polars.Null else of

    schema = frame.collect_schema().items()
    casts = {name: typed(of) for name, of in schema if typed(of) != of}
    return frame.cast(casts) if casts else frame
