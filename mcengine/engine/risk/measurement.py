"""The measured part of a result row."""

from typing import Any, TypeAlias

# Column → value. A column that is left out is null.
Measurement: TypeAlias = dict[str, Any]
