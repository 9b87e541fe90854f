"""Constituents of a sentence, from a bracketed tree or from a dependency parse."""

import difflib
import itertools
import re
from typing import Any, NamedTuple

import numpy as np

from natjax.errors import require

# What treebanks and parsers write in place of a character.
_SPELLINGS = {"LRB": "(", "RRB": ")", "LSB": "[", "RSB": "]", "LCB": "{", "RCB": "}"}
_SPELLED = re.compile(rf"[-*]({'|'.join(_SPELLINGS)})[-*]")
# $( is a tag of German treebanks.
_TOKEN = re.compile(r"(\(\s*(?:\$\((?=\s)|[^\s()]*))|(\))|([^\s()]+)")
# Below this share of characters in common, a tree is taken to be another sentence's.
_LEAST_ALIKE = 0.6
_WRAPPERS = ("", "ROOT", "TOP", "VROOT")
_PHRASES = {"NOUN": "NP", "PROPN": "NP", "PRON": "NP", "VERB": "VP", "AUX": "VP", "ADP": "PP"}


class Constituent(NamedTuple):
    label: str
    start: int  # in words
    stop: int


class Syntax(NamedTuple):
    """A tree laid flat, so that no depth can overflow a stack."""

    constituents: list[Constituent]  # top down and left to right; each word has one of its own
    word_ends: list[int]  # as offsets into the text


def from_brackets(tree: str, text: str) -> Syntax:
    """Read the Penn Treebank brackets of `text`. A tree with no words, a failed parse, is flat.

    Function tags, empty elements and the root's wrapper are dropped. A word with no tag of its own
    takes its parent's label.
    """
    nodes: list[list[Any]] = []
    opened: list[list[Any]] = []
    words: list[str] = []
    for label, closing, word in _TOKEN.findall(tree):
        if label:
            nodes.append([_plain(label[1:].strip()), len(words), 0])
            opened.append(nodes[-1])
            continue
        require(bool(opened), "there is text outside the brackets. Put one tree on each line.")
        if closing:
            opened.pop()[2] = len(words)
        elif (parent := opened[-1][0]) != "-NONE-":
            nodes.append(["X" if parent in _WRAPPERS else parent, len(words), len(words) + 1])
            words.append(_SPELLED.sub(lambda match: _SPELLINGS[match[1]], word))
    require(not opened, "a bracket is not closed. Put one tree on each line.")
    if not words:
        return flat(text)
    kept = [Constituent(*node) for node in nodes if node[0] not in _WRAPPERS and node[1] < node[2]]
    return Syntax(kept, _ends(words, text))


def flat(text: str) -> Syntax:
    ends = [word.end() for word in re.finditer(r"\S+", text)] or [len(text)]
    words = [Constituent("X", i, i + 1) for i in range(len(ends))]
    return Syntax([Constituent("X", 0, len(ends)), *words], ends)


def from_dependencies(words: Any) -> Syntax:
    """Each unbroken subtree of a spaCy parse is a phrase, named for its head's part of speech."""
    found = []
    for word in words:
        tag, start, stop = word.pos_ or "X", word.left_edge.i, word.right_edge.i + 1
        if 1 < stop - start == sum(1 for _ in word.subtree):
            found.append(Constituent(_PHRASES.get(tag, f"{tag}P"), start, stop))
        found.append(Constituent(tag, word.i, word.i + 1))
    found.sort(key=lambda constituent: (constituent.start, -constituent.stop))
    return Syntax(found, [word.idx + len(word) for word in words])


def _plain(label: str) -> str:
    """NP for NP-SBJ-1 or NP=2; -LRB- and -NONE- stay."""
    return re.split("[-=]", label)[0] or label


def _ends(words: list[str], text: str) -> list[int]:
    """Where a tree's words end in the text. Parsers respell some, as "im" becomes "in dem"."""
    places = [at + 1 for at, character in enumerate(text) if not character.isspace()]
    theirs, ours = "".join(words), "".join(text.split())
    ends = [*itertools.accumulate(map(len, words))]
    if theirs != ours:
        matcher = difflib.SequenceMatcher(None, theirs, ours, autojunk=False)
        require(
            matcher.real_quick_ratio() > _LEAST_ALIKE / 2
            and (matcher.ratio() >= _LEAST_ALIKE or max(len(theirs), len(ours)) < 10),
            f"the tree's words, '{' '.join(words)[:40]}', are not those of '{text.strip()[:40]}'. "
            "Each tree must be that of the target on the same line.",
        )
        edits = np.array([(i, j) for _, _, i, _, j in matcher.get_opcodes()])
        ends = np.interp(ends, [0, *edits[:, 0]], [0, *edits[:, 1]]).round().astype(int).tolist()
    return [places[end - 1] if end else 0 for end in ends]
