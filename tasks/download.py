"""Download a wave of files, take their checksums, unpack them and cut them into pieces."""

from dataclasses import replace
from functools import partial

from corpusmill.ingest.sources import download as downloading
from corpusmill.ingest.sources.cache_notes import note_downloads
from corpusmill.ingest.sources.inputs import Input, load_inputs, save_inputs
from corpusmill.ingest.sources.listing import FileBatch, Listing
from corpusmill.ingest.sources.unpack import Wave, batches, unpack
from corpusmill.ingest.sources.urls import is_url
from corpusmill.store import Store
from corpusmill.tasks import Executor, stage
from corpusmill.work.cache import BuildCache
from corpusmill.work.scratch import Scratch


@stage(retries=3)
def download(
    run: Executor,
    listings: list[Listing],
    wave: Wave,
    corpus: Store | None,
    scratch: Scratch,
    cache: BuildCache,
) -> list[Input]:
    """Make inputs of a wave's files. Only those that are new or have changed are read.

    The `corpus` gets a note of the downloads, for later purges.
    """
    if wave.number:
        run.on_every_node(scratch.release)
    listings = [listing for listing in listings if listing.name in wave.files]
    known = {listing.name: load_inputs(listing, cache) for listing in listings}
    files = []
    new_batches: list[FileBatch] = []
    for listing in listings:
        names = wave.files[listing.name]
        files += [listing.files[name] for name in names]
        new_names = [name for name in names if listing.prefix + name not in known[listing.name]]
        new_batches += batches(listing, new_names)

    if run.is_cluster:
        # Nodes download for themselves. They may need unchanged local files too, to parse again.
        local = (found.location for found in files if not is_url(found.location))
        run.map_io(partial(scratch.share_file), local)
    else:
        new_files = (found for batch in new_batches for found in batch.files.values())
        remote = dict.fromkeys(found for found in new_files if is_url(found.location))
        run.map_io(partial(downloading.download, scratch=scratch), remote)
    for unpacked in run.map(partial(unpack, scratch=scratch), new_batches):
        for new in unpacked:
            known[new.source][new.file] = new

    inputs = []
    for listing in listings:
        own = known[listing.name]
        if any(batch.name == listing.name for batch in new_batches):
            save_inputs(listing, own, cache)
        labels = (listing.prefix + name for name in wave.files[listing.name])
        inputs += [replace(own[label], wave=wave.number) for label in labels]
    if corpus and any(is_url(found.location) for found in files):
        note_downloads(corpus, scratch.downloads, {each.sha256: each.size for each in inputs})
    return inputs
