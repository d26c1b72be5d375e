"""datatrove's side of `scores.py`: INPUT MODEL OUTPUT. It prints how many rows it kept."""

import os
import sys
from pathlib import Path

import pyarrow.parquet as pq
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.filters import FastTextClassifierFilter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import ParquetWriter

if __name__ == "__main__":
    source, model, output = sys.argv[1:]
    os.environ["HF_ASSETS_CACHE"] = f"{output}/../assets"
    pipeline = [
        JsonlReader(source),
        FastTextClassifierFilter(model, keep_labels=("hq", 0.5), newline_replacement=" "),
        ParquetWriter(f"{output}/data"),
    ]
    tasks = len(list(Path(source).iterdir()))
    LocalPipelineExecutor(
        pipeline, tasks, os.cpu_count(), logging_dir=f"{output}/logs", start_method="fork"
    ).run()
    print(sum(pq.read_metadata(path).num_rows for path in Path(output, "data").iterdir()))
