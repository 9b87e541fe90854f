"""Text to text."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from natjax import spec
from natjax.data.rows import Rows
from natjax.data.text import MAX_LINE_BYTES, too_long
from natjax.errors import UserError, require, unknown
from natjax.inference.decoding import MAX_PIECES, Decoding
from natjax.inference.explaining import explained
from natjax.inference.folder import ModelFolder
from natjax.inference.splitting import joined, sentences, split
from natjax.runtime import configure, decoding_precision
from natjax.search.base import Candidate, Search
from natjax.search.left_to_right import Greedy, Sample
from natjax.structs import Params


class Translator:
    """Several threads may call one translator at once."""

    def __init__(self, folder: ModelFolder, precision: str | None = None) -> None:
        self.folder, self._asked = folder, precision
        self.decoding = Decoding(folder, decoding_precision(precision))
        self.params = self.decoding.prepare(folder.trained.params, folder.shortlist)

    @classmethod
    def load(
        cls, path: str | Path, *, code: str | Path | None = None, precision: str | None = None
    ) -> "Translator":
        configure()
        if code is not None:
            spec.run_file(Path(code))
        return cls(ModelFolder.read(Path(path).expanduser()), precision)

    def search(self, name: str | None = None, settings: Iterable[str] = ()) -> Search:
        """One of the model's searches, by default its first, with `field=value` settings."""
        searches = self.folder.searches
        if any(isinstance(search, Greedy) for search in searches.values()):
            searches = searches | {"sample": searches.get("sample", Sample())}
        if name is not None and name not in searches:
            raise unknown("search for this model", name, searches)
        search = searches[name or next(iter(searches))]
        for setting in settings:
            search = spec.override(search, setting.removeprefix("search."))
        return search

    def translate(
        self,
        sources: Sequence[str],
        search: str | Search | None = None,
        *,
        to: str | None = None,
        batch_size: int | None = None,
        report: Callable[[int], None] = lambda done: None,
    ) -> list[str]:
        """One translation for each source, in order. A blank line stays blank.

        `batch_size` is the most sentences decoded at once; by default it follows their length.
        `to` picks the language, for a model that writes several.
        """
        search, to = self._checked(search, batch_size), self._language(to)
        lines = self._parts(sources, to)
        parts = Rows.of([*itertools.chain(*lines)])
        results = self.decoding.translate(
            self.params, parts, search, batch_size, lambda n: report(n * len(lines) // len(parts))
        )
        texts = iter(self.folder.tokenizer.decode(results))
        return [joined([next(texts) for _ in line], to) for line in lines]

    def nbest(
        self,
        sources: Sequence[str],
        count: int,
        search: str | Search | None = None,
        *,
        to: str | None = None,
        batch_size: int | None = None,
    ) -> list[list[tuple[str, float]]]:
        """Up to `count` different translations of each source with their scores, best first.

        The score is the search's own. That of a line in several parts is the sum of theirs.
        """
        require(count > 0, f"count must be above 0, not {count}.")
        search, to = (
            self._checked(search, batch_size).widened(self.decoding.model, count),
            self._language(to),
        )
        lists = []
        for line in self._candidates(sources, search, to, batch_size):
            best = {"": 0.0}
            for _, found in line:
                texts = self.folder.tokenizer.decode([candidate.ids for candidate in found])
                longer = [
                    (joined([start, text], to), score + candidate.score)
                    for start, score in best.items()
                    for text, candidate in zip(texts, found, strict=True)
                ]
                best = {}
                for text, score in sorted(longer, key=lambda pair: -pair[1]):
                    if len(best) < count:
                        best.setdefault(text, score)
            lists.append([*best.items()])
        return lists

    def explain(
        self,
        sources: Sequence[str],
        search: str | Search | None = None,
        *,
        to: str | None = None,
        batch_size: int | None = None,
    ) -> list[dict[str, Any]]:
        """Each source's translation, with the candidates and latents behind each of its parts."""
        search, to = self._checked(search, batch_size), self._language(to)
        records = []
        for source, line in zip(
            sources, self._candidates(sources, search, to, batch_size), strict=True
        ):
            parts = [explained(self.folder, ids, found, search) for ids, found in line]
            best = [part["candidates"][0]["translation"] for part in parts]
            translation = joined(best, to)
            records.append({"source": source, "translation": translation, "parts": parts})
        return records

    def score(
        self, sources: Sequence[str], targets: Sequence[str], *, to: str | None = None
    ) -> list[float]:
        """log p(target | source) in nats: exact, or an importance-weighted estimate."""
        require(
            len(sources) == len(targets),
            f"There are {len(sources)} sources but {len(targets)} targets; give one for each.",
        )
        sides = (
            Rows.of(self.encode(sources, to)),
            Rows.of(self.folder.tokenizer.encode_targets(_checked_text(targets))),
        )
        for side in sides:
            for index in (side.lengths > MAX_PIECES).nonzero()[0][:1]:
                raise UserError(
                    f"Line {index + 1} has {side.lengths[index]} pieces, and scoring stops at "
                    f"{MAX_PIECES}. Put each sentence on a line of its own."
                )
        decoding, params = self._scoring
        return decoding.score(params, *sides).tolist()

    @functools.cached_property
    def _scoring(self) -> tuple[Decoding, Params]:
        """int8 seldom changes which piece is best but does change a score, so it is not assumed."""
        if self._asked or self.decoding.precision != "int8":
            return self.decoding, self.params
        exact = Decoding(dataclasses.replace(self.folder, teacher=None), "float32")
        return exact, exact.prepare(self.folder.trained.params)

    def encode(self, lines: Sequence[str], to: str | None = None) -> list[list[int]]:
        """Each source as the model reads it."""
        languages = itertools.repeat(self._language(to))
        return self.folder.tokenizer.encode_sources(_checked_text(lines), languages)

    def _language(self, to: str | None) -> str:
        if to is not None and to not in self.folder.languages:
            raise unknown("language for this model", to, self.folder.languages)
        return to or self.folder.pair[1]

    def _candidates(
        self, sources: Sequence[str], search: Search, to: str, batch_size: int | None
    ) -> list[list[tuple[list[int], list[Candidate]]]]:
        """For each line, each of its parts with the search's candidates."""
        lines = self._parts(sources, to)
        parts = Rows.of([*itertools.chain(*lines)])
        found = iter(self.decoding.candidates(self.params, parts, search, batch_size))
        return [[(ids, next(found)) for ids in line] for line in lines]

    def _checked(self, search: str | Search | None, batch_size: int | None) -> Search:
        require(
            batch_size is None or batch_size > 0, f"batch_size must be above 0, not {batch_size}."
        )
        search = search if isinstance(search, Search) else self.search(search)
        search.check(self.decoding.model)
        has_teacher = self.folder.teacher is not None
        require(has_teacher or not search.needs_teacher, "This search needs the model's teacher.")
        return search

    def _parts(self, lines: Sequence[str], to: str) -> list[list[list[int]]]:
        """For each line, the ids to decode: none if it is blank, several if it holds too much."""
        tokenizer, longest = self.folder.tokenizer, self.decoding.model.longest
        heading, language = tokenizer.heading(to), self.folder.pair[0]
        parts: list[list[list[int]]] = []
        for line, ids in zip(lines, self.encode(lines, to), strict=True):
            if len(ids) == 1 + len(heading) or not line.strip():
                parts.append([])
                continue
            texts = sentences(line, language)
            if len(ids) <= longest and len(texts) <= self.folder.sentences:
                parts.append([ids])
            else:
                cut = split(texts, tokenizer, longest - len(heading))
                parts.append([heading + part for part in cut])
        return parts


def _checked_text(lines: Sequence[str]) -> Sequence[str]:
    require(not isinstance(lines, str), "Pass a list of sentences, not one string.")
    for number, line in enumerate(lines, 1):
        try:
            size = len(line.encode())
        except (UnicodeEncodeError, AttributeError):
            raise UserError(f"Line {number} is not a string of Unicode text.") from None
        if size > MAX_LINE_BYTES:
            raise too_long(f"Line {number}")
    return lines
