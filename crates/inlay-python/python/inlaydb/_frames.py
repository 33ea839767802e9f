"""Takes a frame over, in a form in which it loses no column and is not refused."""

from collections.abc import Sized
from typing import Any, Protocol

from . import _native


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
        frame = _of_pyarrow(_with_index(frame))
    elif "pyarrow" in libraries:
        frame = _of_pyarrow(frame)
    elif "polars" in libraries:
        frame = _of_polars(frame)
    return _native.Frame(frame, is_whole)


def _with_index(frame: Any) -> Any:
    """pandas leaves out even a named index, if its values are evenly spaced."""
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return (frame.reset_index(named) if named else frame).reset_index(drop=True)


def _of_pyarrow(frame: Any) -> Any:
    """Rust's Arrow applies the offset of a sliced struct twice to a struct within it."""
    import pyarrow

    def without_offset(values: Any) -> Any:
        if not pyarrow.types.is_struct(values.type):
            return values
        fields = [without_offset(values.field(at)) for at in range(values.type.num_fields)]
        nulls = values.is_null() if values.null_count else None
        return pyarrow.StructArray.from_arrays(fields, fields=list(values.type), mask=nulls)

    reader = pyarrow.RecordBatchReader.from_stream(frame)
    if not any(map(pyarrow.types.is_struct, reader.schema.types)):
        return reader
    columns = (list(map(without_offset, batch.columns)) for batch in reader)
    batches = (pyarrow.record_batch(own, schema=reader.schema) for own in columns)
    return pyarrow.RecordBatchReader.from_batches(reader.schema, batches)


def _of_polars(frame: Any) -> Any:
    """Polars gives a column of the type Null a buffer, which Rust's Arrow refuses."""
    import polars

    def typed(of: Any) -> Any:
        if isinstance(of, polars.List):
            return polars.List(typed(of.inner))
        if isinstance(of, polars.Struct):
            return polars.Struct({field.name: typed(field.dtype) for field in of.fields})
        return polars.String if of == polars.Null else of

    schema = frame.collect_schema().items()
    casts = {name: typed(of) for name, of in schema if typed(of) != of}
    return frame.cast(casts) if casts else frame
