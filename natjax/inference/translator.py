"""Text to text."""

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
from natjax.inference.folder import ModelFolder
from natjax.inference.splitting import joined, split
from natjax.runtime import decoding_precision, keep_compilations
from natjax.search.base import Candidate, Search
from natjax.structs import Params


class Translator:
    """Several threads may call one translator at once."""

    def __init__(self, folder: ModelFolder, precision: str | None = None) -> None:
        self.folder, self._asked = folder, precision
        teacher = folder.teacher.trained if folder.teacher else None
        self.decoding = Decoding(folder.trained.model, decoding_precision(precision), teacher)
        self.params = self.decoding.prepare(folder.trained.params, folder.shortlist)

    @classmethod
    def load(
        cls, path: str | Path, *, code: str | Path | None = None, precision: str | None = None
    ) -> "Translator":
        keep_compilations()
        if code is not None:
            spec.run_file(Path(code))
        return cls(ModelFolder.read(Path(path).expanduser()), precision)

    def search(self, name: str | None = None, settings: Iterable[str] = ()) -> Search:
        """One of the model's searches, by default its first, with `field=value` settings."""
        searches = self.folder.searches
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
        batch_size: int | None = None,
        report: Callable[[int], None] = lambda done: None,
    ) -> list[str]:
        """One translation for each source, in order. A blank line stays blank.

        `batch_size` is the most sentences decoded at once; by default it follows their length.
        """
        search, lines = self._checked(search, batch_size), self._parts(sources)
        parts = Rows.of([*itertools.chain(*lines)])
        results = self.decoding.translate(
            self.params, parts, search, batch_size, lambda n: report(n * len(lines) // len(parts))
        )
        texts = iter(self.folder.tokenizer.decode(results))
        return [joined([next(texts) for _ in line], self.folder.pair[1]) for line in lines]

    def explain(
        self,
        sources: Sequence[str],
        search: str | Search | None = None,
        *,
        batch_size: int | None = None,
    ) -> list[dict[str, Any]]:
        """Each source's translation, with the candidates and latents behind each of its parts."""
        search, lines = self._checked(search, batch_size), self._parts(sources)
        parts = Rows.of([*itertools.chain(*lines)])
        found = iter(self.decoding.candidates(self.params, parts, search, batch_size))
        records = []
        for source, line in zip(sources, lines, strict=True):
            explained = [self._explained(ids, next(found), search) for ids in line]
            best = [part["candidates"][0]["translation"] for part in explained]
            translation = joined(best, self.folder.pair[1])
            records.append({"source": source, "translation": translation, "parts": explained})
        return records

    def score(self, sources: Sequence[str], targets: Sequence[str]) -> list[float]:
        """log p(target | source) in nats: exact, or an importance-weighted estimate."""
        require(
            len(sources) == len(targets),
            f"There are {len(sources)} sources but {len(targets)} targets; give one for each.",
        )
        sides = Rows.of(self.encode(sources)), Rows.of(self.encode(targets))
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
        exact = Decoding(self.decoding.model, "float32")
        return exact, exact.prepare(self.folder.trained.params)

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        require(not isinstance(lines, str), "Pass a list of sentences, not one string.")
        for number, line in enumerate(lines, 1):
            try:
                size = len(line.encode())
            except (UnicodeEncodeError, AttributeError):
                raise UserError(f"Line {number} is not a string of Unicode text.") from None
            if size > MAX_LINE_BYTES:
                raise too_long(f"Line {number}")
        return self.folder.tokenizer.encode(lines)

    def _checked(self, search: str | Search | None, batch_size: int | None) -> Search:
        require(
            batch_size is None or batch_size > 0, f"batch_size must be above 0, not {batch_size}."
        )
        search = search if isinstance(search, Search) else self.search(search)
        search.check(self.decoding.model)
        has_teacher = self.folder.teacher is not None
        require(has_teacher or not search.needs_teacher, "This search needs the model's teacher.")
        return search

    def _parts(self, lines: Sequence[str]) -> list[list[list[int]]]:
        """For each line, the ids to decode: none if it is blank, several if it is long."""
        folder, longest = self.folder, self.decoding.model.longest
        parts: list[list[list[int]]] = []
        for line, ids in zip(lines, self.encode(lines), strict=True):
            if len(ids) == 1 or not line.strip():
                parts.append([])
            elif len(ids) <= longest:
                parts.append([ids])
            else:
                parts.append(split(line, folder.tokenizer, folder.pair[0], longest))
        return parts

    def _explained(
        self, ids: list[int], candidates: list[Candidate], search: Search
    ) -> dict[str, Any]:
        tokenizer, model = self.folder.tokenizer, self.decoding.model
        source, best = tokenizer.pieces(ids), candidates[0]
        return {
            "source": tokenizer.decode([ids])[0],
            "passes": search.passes(model, best),
            "candidates": [
                {
                    "translation": tokenizer.decode([found.ids])[0],
                    "length": len(found.ids) - 1,
                    "score": found.score,
                }
                | search.explain(model, source, tokenizer.pieces(found.ids), found)
                for found in candidates
            ],
        }


def explanation_lines(record: dict[str, Any]) -> list[str]:
    """A record of `explain` for a terminal: the translation, with the rest indented below."""
    lines = [record["translation"]]
    for part in record["parts"]:
        lines.append(f"  {part['source']} ({part['passes']} passes)")
        for candidate in part["candidates"]:
            lines.append("    {score:.3f}, {length} pieces: {translation}".format_map(candidate))
            for name, pairs in candidate.items():
                if isinstance(pairs, list):
                    shown = " ".join(f"[{' '.join(f'{a} {b}'.split())}]" for a, b in pairs)
                    lines.append(f"      {name}: {shown}")
    return lines
