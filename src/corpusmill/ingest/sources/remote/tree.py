"""List a source in a tree of remote files: an S3 bucket, or a repository on the Hub."""

from corpusmill.ingest.sources.corpora import SKIP_REASON, CorpusFinder, corpora_among
from corpusmill.ingest.sources.listing import FileInfo, Listing, in_folder_order
from corpusmill.ingest.sources.names import matches, split_glob
from corpusmill.ingest.sources.settings import Source


def as_folder(path: str) -> str:
    """A path with one `/` at its end. The top folder is empty."""
    return f"{path.rstrip('/')}/".lstrip("/")


def list_tree(
    source: Source,
    url: str,
    path: str,
    files: dict[str, FileInfo],
    finder: CorpusFinder,
    corpus: str,
) -> Listing:
    """Pick from `files` those that `path` names: one file, a folder or a glob.

    Corpora in subfolders are skipped, and a path that leads into one raises UsageError. `corpus`
    is where this build publishes.
    """
    root, pattern = split_glob(path)
    if path in files:
        folder = path[: path.rfind("/") + 1]
        listing = Listing(source, url, is_one_file=True)
        listing.add(path.removeprefix(folder), files[path])
    else:
        folder = as_folder(root)
        listing = Listing(source, finder.origin + folder)
        inside = {key.removeprefix(folder) for key in files if key.startswith(folder)}
        corpora = _corpora_to_skip(inside, f"{corpus}/", listing.root)
        listing.skipped |= {each.rstrip("/"): SKIP_REASON for each in corpora}
        for name in sorted(inside, key=in_folder_order):
            is_wanted = pattern is None or matches(name, pattern)
            if is_wanted and not name.startswith(corpora) and not source.excludes(name):
                listing.add(name, files[folder + name])
    paths = [folder + name for name in (*listing.files, *listing.skipped)]
    if not paths:
        finder.refuse_version(path, source.path or listing.root)
    finder.refuse_own_files(paths, source.path or listing.root)
    return listing


def _corpora_to_skip(names: set[str], corpus: str, root: str) -> tuple[str, ...]:
    """The subfolders that are corpora. The one being built counts before anything marks it."""
    own = corpus.removeprefix(root) if corpus.startswith(root) else ""
    others = {name for name in names if not (own and name.startswith(own))}
    return tuple(filter(None, [own if others != names else "", *corpora_among(others)]))
