"""Inlay's types, as dbt classifies them."""

import re
from typing import ClassVar

from dbt.adapters.base.column import Column

DECIMAL = re.compile(r"DECIMAL\((\d+), ?(\d+)\)", re.IGNORECASE)


class InlayColumn(Column):
    """A column whose `dtype` is its whole type, such as `DECIMAL(9, 2)`."""

    # Inlay's FLOAT has 32 bits, and dbt's packages count on 64.
    TYPE_LABELS: ClassVar[dict[str, str]] = {"FLOAT": "DOUBLE"}

    @classmethod
    def create(cls, name: str, label_or_dtype: str) -> "InlayColumn":
        if decimal := DECIMAL.fullmatch(label_or_dtype):
            return cls(name, label_or_dtype, None, int(decimal[1]), int(decimal[2]))
        return cls(name, label_or_dtype)

    @property
    def data_type(self) -> str:
        return self.dtype

    @classmethod
    def string_type(cls, size: int) -> str:
        return "STRING"

    def is_string(self) -> bool:
        return self.dtype.upper() == "STRING" or super().is_string()

    def is_integer(self) -> bool:
        return self.dtype.upper() in ("TINYINT", "INT") or super().is_integer()

    def is_numeric(self) -> bool:
        return self.numeric_precision is not None or super().is_numeric()

    def can_expand_to(self, other_column: Column) -> bool:
        """Whether the other column has a wider type of the same kind."""
        if self.numeric_precision and other_column.numeric_precision:
            is_wider: bool = self.numeric_precision < other_column.numeric_precision
            return is_wider and self.numeric_scale == other_column.numeric_scale
        return (self.dtype, other_column.dtype) in (("INT", "BIGINT"), ("FLOAT", "DOUBLE"))
