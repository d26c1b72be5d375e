"""datatrove's side of filters.py. It runs in the peers' environment.

filters_datatrove.py chain DIR OUT      the four filters in a row, on all cores
filters_datatrove.py verdicts DIR OUT   each filter's verdict on each row, as JSON Lines
"""

import json
import os
import sys
from multiprocessing import Pool
from pathlib import Path

from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import filters
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.writers import ParquetWriter

FILTERS = {
    "gopher_repetition": filters.GopherRepetitionFilter(),
    "gopher_quality": filters.GopherQualityFilter(),
    "c4": filters.C4QualityFilter(),
    "fineweb": filters.FineWebQualityFilter(),
}


def verdicts(line: str) -> str:
    row = json.loads(line)
    results = {
        name: each.filter(Document(row["text"], row["id"])) for name, each in FILTERS.items()
    }
    reasons = {name: None if result is True else result[1] for name, result in results.items()}
    return json.dumps({"id": row["id"], **reasons}) + "\n"


if __name__ == "__main__":
    mode, folder, out = sys.argv[1:]
    files, cores = sorted(Path(folder).glob("*.jsonl")), len(os.sched_getaffinity(0))
    if mode == "chain":
        steps = [JsonlReader(folder), *FILTERS.values(), ParquetWriter(f"{out}/rows")]
        LocalPipelineExecutor(steps, len(files), cores, logging_dir=f"{out}/logs").run()
    else:
        lines = (line for file in files for line in file.open(encoding="utf-8"))
        with Pool(cores) as pool, Path(out).open("w") as target:
            target.writelines(pool.imap(verdicts, lines, 20))
