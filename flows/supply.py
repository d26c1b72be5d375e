"""Bring a build's inputs only as far as it needs them, a few gigabytes at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import filterfalse, groupby
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from corpusmill.dedup.partition import partitions
from corpusmill.errors import BadFileError
from corpusmill.flows.runner import Runner
from corpusmill.kept import Kept, digest
from corpusmill.parts import Part, cut_into_parts
from corpusmill.sources.inputs import Input, as_broken, keep_inputs, recall_inputs, report_skipped
from corpusmill.sources.listing import Listing
from corpusmill.sources.unpack import Wave, batches, waves
from corpusmill.sources.urls import is_url
from corpusmill.tasks import Task
from corpusmill.tasks.curate import count_lines, list_lines
from corpusmill.tasks.download import download, release, share, unpack
from corpusmill.tasks.validate import settle, spell, validate
from corpusmill.validate.curating import lines_key
from corpusmill.validate.part import Checked, rows_of
from corpusmill.validate.rejects import mostly_rejected
from corpusmill.validate.settings import Rules
from corpusmill.validate.settle import Settled
from corpusmill.work import Work

T = TypeVar("T")


class Supply:
    def __init__(
        self, run: Runner, rules: Rules, listings: list[Listing], work: Work, kept: Kept
    ) -> None:
        self._run, self._listings, self._work, self._kept = run, listings, work, kept
        self.rules, self._waves = rules, waves(listings, run.workers)
        self._read = {listing.name: recall_inputs(listing, kept) for listing in listings}
        """For each source, its inputs by their labels."""
        self._broken: dict[str, str] = {}
        self._parts: list[Part] = []
        self._wave_of: list[int] = []
        """For each part."""
        self.inputs: list[Input] = []
        self.checked: list[Checked] = []

    def validate(self) -> Settled:
        """Download, unpack and validate. Fills `checked`, without the files that are skipped."""
        files = (found.location for each in self._listings for found in each.files.values())
        self._run.each(share, filterfalse(is_url, files), self._work)
        while True:
            try:
                if self.rules.curation.edit.boilerplate:
                    self._find_boilerplate(self.rules.curation.edit.boilerplate)
                settled = self._settle()
                skipping = [c for c in self.checked if self.rules.skips_bad_files(c.part.source)]
                broken = mostly_rejected(skipping, self.rules.limits)
            except _SkippedError as skipped:
                broken = skipped.args[0]
            if not broken:
                report_skipped(self._listings, self.inputs)
                self._run.everywhere(release, self._work)
                return settled
            self._broken |= {file: as_broken(cause) for file, cause in broken.items()}

    def rows(self, get: Callable[..., pa.Table] = rows_of) -> list[Callable[[], pa.Table]]:
        """For each part, what gets its rows on any machine."""
        return [partial(get, c.part, c.given, self.rules, self._work) for c in self.checked]

    def _find_boilerplate(self, least: int) -> None:
        count = sum(self._sweep(list_lines, self.rules, self._work, self._kept))
        listed = list(map(lines_key, self._parts))
        shares = partitions(count, self._run.workers)
        lines = np.concatenate(self._run.each(count_lines, shares, listed, least, self._work))
        self._work.put(key := f"common-{digest(listed)}", pa.table({"line": lines}))
        self.rules = replace(self.rules, curation=replace(self.rules.curation, common=key))

    def _settle(self) -> Settled:
        """Each part goes by its own rows at first. Only those that guessed wrong run again."""
        self.checked = self._sweep(validate, self.rules, None, self._work, self._kept)
        self.rules, stale = self._run.one(spell, self.checked, self.rules)
        agreed = None
        while True:
            for _, some in groupby(stale, lambda part: self._wave_of[part.number]):
                self._make_room()
                given = (self.rules, agreed, self._work, self._kept)
                for again in _sound(self._run.each(validate, some, *given)):
                    self.checked[again.part.number] = again
            settled = self._run.one(settle, self.checked, self.rules)
            if not settled.stale:
                return settled
            stale, agreed = settled.stale, settled.agreed

    def _sweep(self, task: Task[Any, T | BadFileError], *arguments: object) -> list[T]:
        """A task's result for every part. Only one wave is unpacked at a time."""
        results: list[T | BadFileError] = []
        self.inputs, self._parts, self._wave_of = [], [], []
        for number, wave in enumerate(self._waves):
            self._make_room()
            self.inputs += (inputs := list(self._inputs(wave)))
            last = self._parts[-1] if self._parts else None
            parts = cut_into_parts(inputs, last)
            if last and parts[0].digest == last.digest:
                del parts[0]
            elif last:
                del self._parts[-1], self._wave_of[-1], results[-1]
            results += self._run.each(task, parts, *arguments)
            self._parts += parts
            self._wave_of += [number] * len(parts)
        return _sound(results)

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


def _sound(results: Iterable[T | BadFileError]) -> list[T]:
    if broken := {each.file: each for each in results if isinstance(each, BadFileError)}:
        raise _SkippedError(broken)
    return [each for each in results if not isinstance(each, BadFileError)]
