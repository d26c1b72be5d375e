"""The `[select]` table, and the SQL that ranks the rows of all parts."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Annotated

import duckdb
import pyarrow as pa
from pydantic import Field, PositiveInt, field_validator, model_validator

from corpusmill.core.database import connect
from corpusmill.core.row_ids import first_row_id
from corpusmill.core.settings import Settings
from corpusmill.curate.late import Evaluated
from corpusmill.curate.sql import Expression, SortKey, first_line, sort_keys
from corpusmill.errors import StoreError, UsageError
from corpusmill.work import products
from corpusmill.work.part_store import PartStore

SELECT = "select"
MEMORY = "1GB"
"""DuckDB spills the rest to the scratch folder."""
_AMOUNT = re.compile(r"(\d[\d_,]*(?:\.\d+)?) ?([kmbt]?)", re.IGNORECASE)


class Select(Settings):
    """The `[select]` table: how much of train to keep, and which part."""

    by: str | None = None
    """Highest first, unless it says ASC. Without it, the order is a hash of each row."""
    top: Annotated[float, Field(gt=0, le=1, strict=True)] | None = None
    rows: PositiveInt | None = None
    tokens: PositiveInt | None = None
    per: Expression | None = None

    @field_validator("by")
    @classmethod
    def _an_order(cls, order: str) -> str:
        sort_keys(order, "DESC")
        return order

    @field_validator("rows", "tokens", mode="before")
    @classmethod
    def _amount(cls, amount: object) -> object:
        if not isinstance(amount, str):
            return amount
        if not (found := _AMOUNT.fullmatch(amount.strip())):
            raise ValueError('it should be a number, or one such as "500M" or "10B"')
        thousands = " kmbt".index(found[2].lower() or " ")
        return int(Decimal(re.sub("[_,]", "", found[1])) * 1000**thousands)

    @model_validator(mode="after")
    def _one_amount(self) -> "Select":
        if [self.top, self.rows, self.tokens].count(None) != 2:
            raise ValueError("give it one of `top`, `rows` and `tokens`")
        return self

    @property
    def keys(self) -> list[SortKey]:
        """The terms of `by`."""
        return sort_keys(self.by, "DESC") if self.by else []

    def query(self) -> str:
        """For each row: `is_kept`, its `score`, and the `cutoff` of its `category`."""
        keys = self.keys
        order = order_by(keys) if keys else "hash, row_id"
        category = f"value{len(keys)}" if self.per else "NULL"
        group = f"PARTITION BY {category}" if self.per else ""
        rank = f"row_number() OVER ({group} ORDER BY {order})"
        is_kept = f"{rank} <= {self.rows}"
        if self.top:  # as a decimal, or 0.29 of 100 rows would be 28
            share = f"{self.top:.15f}::DECIMAL(38, 15)"
            is_kept = f"{rank} <= count(*) OVER ({group}) * {share}"
        elif self.tokens:
            total = f"sum(tokens) OVER ({group} ORDER BY {order} ROWS UNBOUNDED PRECEDING)"
            is_kept = f"{total} <= {self.tokens}"
        score = "TRY_CAST(value0 AS DOUBLE)" if keys else "NULL::DOUBLE"
        last = "max" if keys and keys[0].direction.startswith("ASC") else "min"
        return f"""
            WITH ranked AS MATERIALIZED (
                SELECT row_id, {category}::VARCHAR AS category, {score} AS score,
                    {is_kept} AS is_kept
                FROM rows
            ), cutoffs AS (
                SELECT category, {last}(score) FILTER (is_kept) AS cutoff FROM ranked GROUP BY ALL
            )
            SELECT is_kept, score, cutoff, ranked.category
            FROM ranked JOIN cutoffs ON ranked.category IS NOT DISTINCT FROM cutoffs.category
            ORDER BY row_id
        """


def order_by(keys: Sequence[SortKey]) -> str:
    """The ORDER BY for the values of these keys, in which ties go to the earliest row."""
    return ", ".join([*(f"value{n} {key.direction}" for n, key in enumerate(keys)), "row_id"])


def query_by_part(
    sql: str, parts: Sequence[Evaluated], name: str, store: PartStore
) -> Iterator[pa.Table]:
    """Run SQL over the table `rows` that gives a line for each, by row id. Yields each part's."""
    with _database(name, store) as database:
        schema = pa.unify_schemas([part.schema for part in parts], promote_options="permissive")
        schema = schema.append(pa.field("row_id", pa.int64()))

        def batches() -> Iterator[pa.RecordBatch]:
            for index, part in enumerate(parts):
                if part.rows:
                    table = store.get(products.VALUES, part.key)
                    row_ids = pa.array(first_row_id(index) + table["offset"].to_numpy())
                    yield from table.append_column("row_id", row_ids).cast(schema).to_batches()

        database.register("rows", pa.RecordBatchReader.from_batches(schema, batches()))
        reader = database.sql(sql).to_arrow_reader(1 << 16)
        held = reader.schema.empty_table()
        for part in parts:
            while len(held) < part.rows:
                held = pa.concat_tables([held, pa.table(reader.read_next_batch())])
            yield held.slice(0, part.rows)
            held = held.slice(part.rows)


@contextmanager
def _database(name: str, store: PartStore) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with connect(memory_limit=MEMORY, temp_directory=str(store.scratch.new_file())) as database:
            yield database
    except duckdb.IOException as error:
        raise StoreError(f"Cannot spill to {store.scratch.root}: {error}") from error
    except duckdb.Error as error:
        raise UsageError(f"{name} failed: {first_line(error)}.") from error
    except pa.ArrowTypeError as error:
        raise UsageError(f"{name} gives values of different types: {error}.") from error
