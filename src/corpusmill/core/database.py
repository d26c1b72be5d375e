"""DuckDB, as every user of it here needs it."""

from typing import Any

import duckdb


def connect(**settings: Any) -> duckdb.DuckDBPyConnection:
    """Open a DuckDB database, by default in memory and on one thread. It downloads no extension."""
    defaults = {
        "threads": 1,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "arrow_large_buffer_size": True,
    }
    return duckdb.connect(config=defaults | settings)
