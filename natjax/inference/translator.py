"""Text to text."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from natjax import spec
from natjax.data.batching import Rows
from natjax.errors import require, unknown
from natjax.inference.decoding import Decoding
from natjax.inference.folder import ModelFolder
from natjax.runtime import decoding_precision, keep_compilations
from natjax.search.base import Search

# Attention is quadratic, so a longer line is refused rather than cut.
MAX_PIECES = 1024


class Translator:
    def __init__(self, folder: ModelFolder, precision: str | None = None) -> None:
        self.folder = folder
        teacher = folder.teacher.trained if folder.teacher else None
        self.decoding = Decoding(folder.trained.model, decoding_precision(precision), teacher)
        self._params = self.decoding.prepare(folder.trained.params)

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
        require(
            batch_size is None or batch_size > 0, f"batch_size must be above 0, not {batch_size}."
        )
        search = search if isinstance(search, Search) else self.search(search)
        search.check(self.decoding.model)
        has_teacher = self.folder.teacher is not None
        require(has_teacher or not search.needs_teacher, "This search needs the model's teacher.")
        ids = self.encode(sources)
        filled = Rows.of([row for row, line in zip(ids, sources, strict=True) if line.strip()])
        results = self.decoding.translate(self._params, filled, search, batch_size, report)
        texts = iter(self.folder.tokenizer.decode(results))
        return [next(texts) if line.strip() else "" for line in sources]

    def score(self, sources: Sequence[str], targets: Sequence[str]) -> list[float]:
        """log p(target | source) in nats: exact, or FlowSeq's importance-weighted estimate."""
        require(
            len(sources) == len(targets),
            f"There are {len(sources)} sources but {len(targets)} targets; give one for each.",
        )
        sides = Rows.of(self.encode(sources)), Rows.of(self.encode(targets))
        return self.decoding.score(self._params, *sides).tolist()

    def encode(self, lines: Sequence[str]) -> list[list[int]]:
        require(not isinstance(lines, str), "Pass a list of sentences, not one string.")
        ids = self.folder.tokenizer.encode(lines)
        for number, row in enumerate(ids, 1):
            require(
                len(row) <= MAX_PIECES,
                f"Line {number} has {len(row)} pieces, and the limit is {MAX_PIECES}. "
                "Put each sentence on a line of its own.",
            )
        return ids
