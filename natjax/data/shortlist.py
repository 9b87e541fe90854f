"""Which pieces a translation is likely to need, given the pieces of its source."""

from typing import Any, NamedTuple

import numpy as np

from natjax.data.rows import Rows
from natjax.structs import EOS, PAD

_PAIRS = 300_000  # that are counted, at most
_PER_PIECE = 8, 12, 16, 24, 32, 48, 64
# The share of the model's own output, in pieces, that may lie outside its shortlist.
_MISSES = 0.002


class Shortlist(NamedTuple):
    frequent_F: Any  # for every sentence; it starts with the special ids, in order
    lexical_VxC: Any  # for each source piece, best first and filled up with PAD

    @classmethod
    def learn(cls, sources: Rows, targets: Rows, vocabulary: int) -> "Shortlist":
        """A piece brings itself, and those whose sentences have the highest cosine with its own."""
        sample = range(0, len(sources), -(-len(sources) // _PAIRS))
        has_NxV, needs_NxV = (_incidence(s.take(sample), vocabulary) for s in (sources, targets))
        count_V = needs_NxV.sum(0)
        ranked = np.argsort(-np.where(np.arange(vocabulary) <= EOS, np.inf, count_V), kind="stable")
        frequent_F = ranked[: 128 * max(vocabulary // 8000, 2)]
        weight_V = 1 / np.sqrt(np.maximum(count_V, 1))
        weight_V[frequent_F] = 0

        lexical_VxC, has_VxN = np.full((vocabulary, _PER_PIECE[-1]), PAD), has_NxV.T.tocsr()
        for piece in range(EOS + 1, vocabulary):
            together = has_VxN[[piece]] @ needs_NxV
            others, score = together.indices, together.data * weight_V[together.indices]
            best = others[np.argsort(-score, kind="stable")[: _PER_PIECE[-1]]]
            row = [other for other in dict.fromkeys([piece, *best]) if weight_V[other]]
            lexical_VxC[piece, : len(row)] = row[: _PER_PIECE[-1]]
        return cls(frequent_F.astype(np.int32), lexical_VxC.astype(np.int32))

    def trimmed(self, sources: Rows, outputs: Rows) -> "Shortlist | None":
        """The shortest that holds nearly all of these outputs, if that is worth having."""
        for count in _PER_PIECE:
            shorter = self._replace(lexical_VxC=self.lexical_VxC[:, :count])
            if len(self.frequent_F) + count * sources.lengths.mean() > len(self.lexical_VxC) / 4:
                break
            if shorter.misses(sources, outputs) <= _MISSES * len(outputs.ids):
                return shorter
        return None

    def misses(self, sources: Rows, outputs: Rows) -> int:
        lists = (
            np.append(self.frequent_F, self.lexical_VxC[sources[i]]) for i in range(len(sources))
        )
        return sum(int((~np.isin(outputs[i], listed)).sum()) for i, listed in enumerate(lists))


def _incidence(rows: Rows, vocabulary: int) -> Any:
    """Whether each row has each piece."""
    from scipy.sparse import csr_array  # slow to import, and translating does not need it

    counts = csr_array((np.ones(len(rows.ids)), rows.ids, rows.offsets), (len(rows), vocabulary))
    return (counts > 0).astype(np.float32)
