"""Bring a build's inputs only as far as it needs them, a few gigabytes at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, filterfalse, groupby
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from corpusmill.curate.part import lines_key
from corpusmill.dedup.partition import partitions
from corpusmill.errors import BadFileError, UsageError
from corpusmill.flows.preview import (
    ONLY_A_SAMPLE,
    first_files,
    is_large,
    sample_limits,
    sample_parts,
    spread_files,
)
from corpusmill.flows.runner import Runner
from corpusmill.ingest.parts import cut_into_parts
from corpusmill.ingest.sources.inputs import (
    Input,
    as_broken,
    keep_inputs,
    recall_inputs,
    report_skipped,
)
from corpusmill.ingest.sources.listing import Listing
from corpusmill.ingest.sources.unpack import Wave, batches, waves
from corpusmill.ingest.sources.urls import is_url
from corpusmill.tasks import Task
from corpusmill.tasks.curate import count_lines, list_lines
from corpusmill.tasks.download import download, release, share, unpack
from corpusmill.tasks.validate import log_counts, settle, spell, validate
from corpusmill.validate.keeping import Lines
from corpusmill.validate.part import PartSummary, rows_of
from corpusmill.validate.rejects import check_limits, mostly_rejected
from corpusmill.validate.resolve import CorpusSchema
from corpusmill.validate.rows import ResolvedSchema
from corpusmill.validate.settings import ValidationRules
from corpusmill.work.cache import BuildCache, digest
from corpusmill.work.part_store import Work

T = TypeVar("T", PartSummary, Lines)


class Supply:
    def __init__(
        self,
        run: Runner,
        rules: ValidationRules,
        listings: list[Listing],
        work: Work,
        kept: BuildCache,
    ) -> None:
        self._run, self._listings, self._work, self._kept = run, listings, work, kept
        self.rules, self._waves = rules, waves(listings, run.workers)
        self._read = {listing.name: recall_inputs(listing, kept) for listing in listings}
        """For each source, its inputs by their labels."""
        self._broken: dict[str, str] = {}
        self._wave_of = {
            listing.prefix + name: number
            for number, wave in enumerate(self._waves)
            for listing, names in wave
            for name in names
        }
        self.inputs: list[Input] = []
        self.checked: list[PartSummary] = []

    def validate(self, check: Callable[[CorpusSchema], object] = id) -> CorpusSchema:
        """Download, unpack and validate. Fills `checked`, without the files that are skipped.

        `check` may refuse the columns. On large inputs, it is first given those of a sample.
        """
        files = (found.location for each in self._listings for found in each.files.values())
        self._run.each(share, filterfalse(is_url, files), self._work)
        if is_large(self._listings):
            self._preview(check)
        while True:
            try:
                self._find_boilerplate()
                self.checked = self._sweep(validate, self.rules, {}, self._work, self._kept)
                self.checked, self.rules, settled = self._settle(self.checked)
                skipping = [c for c in self.checked if self.rules.skips_bad_files(c.part.source)]
                broken = mostly_rejected(skipping, self.rules.limits)
            except _SkippedError as skipped:
                broken = skipped.args[0]
            if not broken:
                log_counts(self.checked)
                report_skipped(self._listings, self.inputs)
                self._run.everywhere(release, self._work)
                return settled
            self._broken |= {file: as_broken(cause) for file, cause in broken.items()}

    def _preview(self, check: Callable[[CorpusSchema], object]) -> None:
        """Fail now for whatever the first rows show. A column may come later, so look further."""
        try:
            self._try_on(first_files(self._listings, self._run.workers), check, spread=False)
        except UsageError:
            try:
                self._try_on(spread_files(self._listings), check, spread=True)
            except UsageError as error:
                raise UsageError(f"{error}\n{ONLY_A_SAMPLE}") from error

    def _try_on(
        self, files: Wave, check: Callable[[CorpusSchema], object], *, spread: bool
    ) -> None:
        parts = sample_parts(list(self._inputs(files)), self._run.workers, spread=spread)
        with suppress(_SkippedError):
            results = self._run.each(validate, parts, self.rules, {}, self._work, self._kept)
            checked, _, settled = self._settle(_numbered(_sound(results)))
            strict = [each for each in checked if not self.rules.skips_bad_files(each.part.source)]
            check_limits(strict, sample_limits(self.rules.limits), self._work, settled.places)
            if any(each.rows.any() for each in checked):
                check(settled)

    def rows(self) -> list[Callable[[], pa.Table]]:
        """For each part, what gets its rows on any machine."""
        return [partial(rows_of, c.part, c.given, self.rules, self._work) for c in self.checked]

    def _find_boilerplate(self) -> None:
        edits = [each for each in self.rules.curation.edits if each.boilerplate]
        listed = self._sweep(list_lines, self.rules, self._work, self._kept) if edits else []
        common: dict[str, str] = {}
        for edit in edits:
            own = [each for each in listed if edit.applies_to(each.part.source)]
            if not (keys := [lines_key(each.part) for each in own]):
                continue
            shares = partitions(sum(each.pairs for each in own), self._run.workers)
            lines = self._run.each(count_lines, shares, keys, edit.boilerplate or 0, self._work)
            self._work.put(
                key := f"common-{digest(keys)}", pa.table({"line": np.concatenate(lines)})
            )
            common |= {each.part.source: key for each in own}
        self.rules = replace(self.rules, curation=replace(self.rules.curation, common=common))

    def _settle(
        self, checked: list[PartSummary]
    ) -> tuple[list[PartSummary], ValidationRules, CorpusSchema]:
        """Each part goes by its own rows at first. Only those that guessed wrong run again."""
        rules, stale = self._run.one(spell, checked, self.rules)
        agreed: dict[str, ResolvedSchema] = {}
        while True:
            again: dict[int, list[PartSummary]] = {}
            for _, wave in groupby(stale, lambda part: self._wave_of[part.inputs[-1].file]):
                self._make_room()
                some = list(wave)
                results = self._run.each(validate, some, rules, agreed, self._work, self._kept)
                again |= zip((part.number for part in some), _sound(results), strict=True)
            checked = _numbered(again.get(each.part.number, [each]) for each in checked)
            settled = self._run.one(settle, checked, rules)
            if not settled.stale:
                return checked, rules, settled
            stale, agreed = settled.stale, settled.agreements()

    def _sweep(self, task: Task[Any, list[T] | BadFileError], *arguments: object) -> list[T]:
        """A task's result for every part. Only one wave is unpacked at a time."""
        results: list[list[T] | BadFileError] = []
        self.inputs, last = [], None
        for wave in self._waves:
            self._make_room()
            self.inputs += (inputs := list(self._inputs(wave)))
            parts = cut_into_parts(inputs, last)
            new_last = parts[-1] if parts else last
            if last and parts[0].digest == last.digest:
                del parts[0]
            elif last:
                del results[-1]
            results += self._run.each(task, parts, *arguments)
            last = new_last
        return _numbered(_sound(results))

    def _make_room(self) -> None:
        if len(self._waves) > 1:
            self._run.everywhere(release, self._work)

    def _inputs(self, wave: Wave) -> Iterator[Input]:
        """Only what is new or has changed is downloaded and unpacked."""
        wanted = [
            batch
            for each, names in wave
            for batch in batches(
                each, [n for n in names if each.prefix + n not in self._read[each.name]]
            )
        ]
        files = (found for batch in wanted for found in batch.files.values())
        self._run.each(download, dict.fromkeys(f for f in files if is_url(f.location)), self._work)
        for some in self._run.each(unpack, wanted, self._work):
            for new in some:
                self._read[new.source][new.file] = new
        for listing, names in wave:
            if any(batch.name == listing.name for batch in wanted):
                keep_inputs(listing, self._read[listing.name], self._kept)
            inputs = (self._read[listing.name][listing.prefix + name] for name in names)
            yield from (each.without(self._broken) if self._broken else each for each in inputs)


class _SkippedError(Exception):
    """Holds the files that would not parse, and why."""


def _numbered(divisions: Iterable[list[T]]) -> list[T]:
    """The results for all parts in turn, with new numbers where some were divided."""
    return [
        each
        if each.part.number == number
        else replace(each, part=replace(each.part, number=number))
        for number, each in enumerate(chain.from_iterable(divisions))
    ]


def _sound(results: Sequence[list[T] | BadFileError]) -> list[list[T]]:
    if broken := {each.file: each for each in results if isinstance(each, BadFileError)}:
        raise _SkippedError(broken)
    return [each for each in results if not isinstance(each, BadFileError)]
