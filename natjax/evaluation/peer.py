"""CTranslate2, called as its own users call it. Nothing here imports JAX."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import sentencepiece

_BATCH_TOKENS = 1024


class Options(NamedTuple):
    beams: int
    length_penalty: float
    vocabulary_map: bool


class Peer:
    """An exported model in int8. An output may have `stretch` × its source's pieces + `slack`."""

    def __init__(
        self, folder: Path, device: str, workers: int, threads: int, stretch: float, slack: int
    ) -> None:
        import ctranslate2

        self._limit = stretch, slack
        self._pieces = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
        self._engine = ctranslate2.Translator(
            str(folder), device, compute_type="int8", inter_threads=workers, intra_threads=threads
        )

    def translate(
        self, sources: Sequence[str], search: Options, *, batch_size: int | None = None
    ) -> list[str]:
        pieces = [self._pieces.encode(source, out_type=str) for source in sources]
        options = {
            "beam_size": search.beams,
            "length_penalty": search.length_penalty,
            "use_vmap": search.vocabulary_map,
            "max_batch_size": batch_size or _BATCH_TOKENS,
            "batch_type": "examples" if batch_size else "tokens",
        }
        return [self._pieces.decode(found.hypotheses[0]) for found in self._run(pieces, options)]

    def _run(self, pieces: list[list[str]], options: dict[str, Any]) -> list[Any]:
        most = round(self._limit[0] * (max(map(len, pieces)) + 1)) + self._limit[1]
        return self._engine.translate_batch(pieces, max_decoding_length=most, **options)


class ForcedPeer(Peer):
    """Each output is `ratio` times as long as its source, on average over a batch."""

    def __init__(self, *arguments: Any, ratio: float) -> None:
        super().__init__(*arguments)
        self._ratio = ratio

    def _run(self, pieces: list[list[str]], options: dict[str, Any]) -> list[Any]:
        order = sorted(range(len(pieces)), key=lambda i: -len(pieces[i]))
        started: dict[int, Any] = {}
        while order:
            by_tokens = options["batch_type"] == "tokens"
            count = max(options["max_batch_size"] // (len(pieces[order[0]]) if by_tokens else 1), 1)
            indices, order = order[:count], order[count:]
            batch = [pieces[i] for i in indices]
            steps = round(self._ratio * (sum(map(len, batch)) / len(batch) + 1))
            lengths = {"min_decoding_length": steps, "max_decoding_length": steps}
            results = self._engine.translate_batch(batch, asynchronous=True, **options, **lengths)
            started.update(zip(indices, results, strict=True))
        return [started[i].result() for i in range(len(pieces))]
