"""What each column of a table is, and how its values are read. The training table decides it, once."""

from lfrac.schema.columns import Column
from lfrac.schema.tables import Schema

__all__ = ["Column", "Schema"]
