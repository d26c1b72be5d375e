"""Count the tokens of rows before they are written, for `[select] tokens`."""

from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from corpusmill.core.arrays import Mask, as_array, filtered_by
from corpusmill.curate.part import CuratedPart
from corpusmill.work import products
from corpusmill.work.part_store import PartStore
from corpusmill.write.tokens.columns import TokenColumns


def count_tokens(
    tokens: TokenColumns, part: CuratedPart, rows: pa.Table, wanted: Mask, store: PartStore
) -> pa.Array:
    """The tokens of the `wanted` ones of a part's rows, as the manifest will count them."""
    source = part.summary.source
    made = None
    if source in tokens.dialogue_sources:
        made = filtered_by(store.get(products.TOKENS, part.key), wanted)
    tokenized = tokens.add_to(rows, source, made)
    return as_array(reduce(pc.add, (pc.list_value_length(tokenized[n]) for n in tokens.names[::2])))
