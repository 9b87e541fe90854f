"""What lay behind a translation, as a record and for a terminal."""

from typing import Any

from natjax.inference.folder import ModelFolder
from natjax.search.base import Candidate, Search


def explained(
    folder: ModelFolder, ids: list[int], candidates: list[Candidate], search: Search
) -> dict[str, Any]:
    tokenizer, model = folder.tokenizer, folder.trained.model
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
