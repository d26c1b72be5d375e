"""Bring a build's inputs only as far as it needs them: known, then unpacked, then parsed."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from corpusmill.errors import BadFileError, DataError
from corpusmill.flows.runner import Runner
from corpusmill.kept import Kept
from corpusmill.parts import Part, cut_into_parts
from corpusmill.recipe import Recipe
from corpusmill.sources.inputs import Input, as_broken, keep_inputs, recall_inputs, report_skipped
from corpusmill.sources.listing import Listing
from corpusmill.sources.unpack import batches
from corpusmill.sources.urls import is_url
from corpusmill.tasks.download import download, unpack
from corpusmill.tasks.validate import reparse, settle, spell, validate
from corpusmill.validate.part import Agreement, Checked
from corpusmill.validate.rejects import mostly_rejected
from corpusmill.validate.settle import Settled
from corpusmill.work import Work


class Supply:
    def __init__(
        self, run: Runner, recipe: Recipe, listings: list[Listing], work: Work, kept: Kept
    ) -> None:
        self._run, self._listings, self._work, self._kept = run, listings, work, kept
        self._rules = recipe.rules([listing.name for listing in listings])
        self._read = {listing.name: recall_inputs(listing, kept) for listing in listings}
        """For each source, its inputs by their labels."""
        self._broken: dict[str, str] = {}
        self.inputs: list[Input] = []
        self.checked: list[Checked] = []

    def download(self) -> None:
        """Only what is new or has changed."""
        labels = {each.prefix + name for each in self._listings for name in each.files}
        self._unpack(labels.difference(*self._read.values()))

    def validate(self) -> Settled:
        """Fills `checked`, without the broken files that may be skipped."""
        while True:
            try:
                settled = self._settle(cut_into_parts(self.inputs))
                skipping = [c for c in self.checked if self._rules.skips_bad_files(c.part.source)]
                broken = mostly_rejected(skipping, self._rules.limits)
            except _SkippedError as skipped:
                broken = skipped.args[0]
            if not broken:
                report_skipped(self._listings, self.inputs)
                return settled
            self._broken |= {file: as_broken(cause) for file, cause in broken.items()}
            self._arrange()

    def need_rows(self, numbers: Iterable[int]) -> None:
        """Parse again the parts that were only recalled."""
        checked = [self.checked[number] for number in sorted(set(numbers))]
        parts = self._with_pieces([each.part for each in checked])
        again = [replace(each, part=part) for each, part in zip(checked, parts, strict=True)]
        self._run.each(reparse, again, self._rules, self._work)

    def _settle(self, parts: list[Part]) -> Settled:
        """Each part goes by its own rows at first. Only those that guessed wrong run again."""
        self.checked = self._validated(parts, None)
        self._rules, stale = self._run.one(spell, self.checked, self._rules)
        agreed = None
        while True:
            for again in self._validated(stale, agreed):
                self.checked[again.part.number] = again
            settled = self._run.one(settle, self.checked, self._rules)
            if not settled.stale:
                return settled
            stale, agreed = settled.stale, settled.agreed

    def _validated(self, parts: list[Part], agreed: Agreement | None) -> list[Checked]:
        given = (self._rules, agreed, self._work, self._kept)
        results = self._run.each(validate, [part.filled(self.inputs) for part in parts], *given)
        unknown = [part for part, result in zip(parts, results, strict=True) if result is None]
        late = iter(self._run.each(validate, self._with_pieces(unknown), *given))
        results = [result or next(late) for result in results]
        if broken := {each.file: each for each in results if isinstance(each, BadFileError)}:
            raise _SkippedError(broken)
        return [each for each in results if isinstance(each, Checked)]

    def _with_pieces(self, parts: list[Part]) -> list[Part]:
        inputs = (self.inputs[number] for part in parts for number in part.inputs)
        if labels := {each.file for each in inputs if each.pieces is None}:
            self._unpack(labels)
        return [part.filled(self.inputs) for part in parts]

    def _unpack(self, labels: Collection[str]) -> None:
        wanted = list(batches(self._listings, labels))
        remote = dict.fromkeys(
            f for batch in wanted for f in batch.files.values() if is_url(f.location)
        )
        copies = dict(zip(remote, self._run.each(download, remote, self._work), strict=True))
        changed, touched = [], set()
        for some in self._run.each(unpack, wanted, copies, self._work):
            for each in some:
                if (before := self._read[each.source].get(each.file)) != each:
                    touched.add(each.source)
                    changed += [each.file] if before else []
                self._read[each.source][each.file] = each
        for listing in self._listings:
            if listing.name in touched:
                keep_inputs(listing, self._read[listing.name], self._kept)
        if changed:
            raise DataError(f"{changed[0]} changed during the build. Build again.")
        self._arrange()

    def _arrange(self) -> None:
        inputs = (self._read[e.name][e.prefix + name] for e in self._listings for name in e.files)
        self.inputs = [each.without(self._broken) if self._broken else each for each in inputs]


class _SkippedError(Exception):
    """Holds the files that would not parse, and why."""
