"""WARC → main text → FineWeb's filters → near-deduplication → Parquet, beside datatrove.

    python benchmarks/crawl.py DIR --peers-python PYTHON

DIR holds `.warc.gz` files, one for each core at least. PYTHON has datatrove and trafilatura.
It also times extraction alone, from the first file to text, in pages for each CPU-second.
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from timing import measure, parser_for

import corpusmill
from corpusmill.ingest.formats.spans import Span
from corpusmill.ingest.formats.warc.frames import WarcFile
from corpusmill.ingest.formats.warc.responses import add_record
from corpusmill.ingest.html.extractor import Extractor
from corpusmill.ingest.html.pages import Pages

FILTERS = """
[[filter]]
keep_languages = ["en"]
[[filter]]
rules = "gopher_repetition"
[[filter]]
rules = "gopher_quality"
[[filter]]
rules = "c4"
terminal_punctuation = false
[[filter]]
rules = "fineweb"
"""
TRAFILATURA = """
import sys, time, trafilatura
from fastwarc.warc import ArchiveIterator, WarcRecordType
start = time.process_time()
records = ArchiveIterator(open(sys.argv[1], "rb"), record_types=WarcRecordType.response)
texts = [trafilatura.extract(record.reader.read().decode(errors="replace")) for record in records]
print(len(texts) / (time.process_time() - start))
"""


def pages_per_cpu_second(path: Path) -> float:
    start = time.process_time()
    pages = Pages()
    size = path.stat().st_size
    with WarcFile(Span(path, 0, size), path.name) as file:
        for offset, frame in enumerate(file.frames(0, size)):
            add_record(frame, offset, pages, Extractor())
    return (len(pages.rows) + len(pages.filtered)) / (time.process_time() - start)


def main() -> None:
    parser = parser_for(__doc__, peers=True)
    parser.add_argument("input", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="of ours; the peers run once")
    arguments = parser.parse_args()
    first = min(arguments.input.glob("*.warc.gz"))
    ours = median([pages_per_cpu_second(first) for _ in range(arguments.repeats + 1)][1:])
    theirs = float(measure([arguments.peers_python, "-c", TRAFILATURA, first]).stdout)
    print(
        f"Pages a CPU-second: {ours:.0f}. trafilatura: {theirs:.1f}, {ours / theirs:.1f}x",
        flush=True,
    )

    with tempfile.TemporaryDirectory(prefix="corpusmill-benchmark-") as name:
        folder = Path(name)
        source = json.dumps(str(arguments.input.absolute()))
        (folder / "web.toml").write_text(f'store = "store"\n[[source]]\npath = {source}\n{FILTERS}')
        runs = []
        for _ in range(arguments.repeats):
            shutil.rmtree(folder / "store", ignore_errors=True)
            runs.append(measure([sys.executable, "-m", "corpusmill", "build", folder / "web.toml"]))
        counts = corpusmill.open(folder / "store/web").manifest.counts
        ours = median(run.seconds for run in runs)
        print(f"{counts.read:,} pages, {counts.published:,} kept, in {ours:.1f} s", flush=True)
        script = Path(__file__).with_name("crawl_datatrove.py")
        run = measure([arguments.peers_python, script, arguments.input, folder / "datatrove"])
        kept = run.stdout.split()[-1]
        print(f"datatrove: {kept} kept, in {run.seconds:.0f} s, {run.seconds / ours:.1f}x")


if __name__ == "__main__":
    main()
