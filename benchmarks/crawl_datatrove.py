"""FineWeb's pipeline on datatrove, for `crawl.py`: python crawl_datatrove.py IN_DIR WORK_DIR

Its language filter would download a model, so CLD2 stands in, as in ours.
"""

import os
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pycld2
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import filters
from datatrove.pipeline.dedup import minhash
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.readers import JsonlReader, WarcReader
from datatrove.pipeline.writers import JsonlWriter, ParquetWriter


def is_english(document):
    try:
        return pycld2.detect(document.text)[2][0][1] == "en"
    except pycld2.error:
        return False


def main(source, work):
    files = len(list(Path(source).glob("*.warc.gz")))
    config = minhash.MinhashConfig()
    kept, signatures, buckets, removals, out = (f"{work}/{n}" for n in range(5))
    first_pass = [
        WarcReader(source),
        Trafilatura(favour_precision=True, timeout=10),
        filters.LambdaFilter(is_english),
        filters.GopherRepetitionFilter(),
        filters.GopherQualityFilter(),
        filters.C4QualityFilter(filter_no_terminal_punct=False),
        filters.FineWebQualityFilter(),
        JsonlWriter(kept, compression=None),
        minhash.MinhashDedupSignature(signatures, config),
    ]
    stages = [
        (first_pass, files),
        ([minhash.MinhashDedupBuckets(signatures, buckets, config=config)], config.num_buckets),
        ([minhash.MinhashDedupCluster(buckets, removals, config)], 1),
        ([JsonlReader(kept), minhash.MinhashDedupFilter(removals), ParquetWriter(out)], files),
    ]
    for number, (steps, tasks) in enumerate(stages):
        logs = f"{work}/log{number}"
        cores = len(os.sched_getaffinity(0))
        LocalPipelineExecutor(steps, tasks, cores, logging_dir=logs, start_method="fork").run()
    print(sum(pq.read_metadata(file).num_rows for file in Path(out).glob("*.parquet")))


if __name__ == "__main__":
    main(*sys.argv[1:])
