"""Ranks prompts by how much they resemble a skill, with SQLite's full-text search: BM25 on stemmed words."""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from statistics import fmean
from typing import NamedTuple

from evalcore.skill.overlap import UNRELATED_ROWS, words_in

# In a long prompt, the request stands before or after what was pasted.
_ENDS = 300
_MOST_TEXTS = 100
_NAME_START = 5
_FEW_WORDS = 4
# What people say in any request.
_CONVERSATIONAL = re.compile(
    r"i|me|my|we|our|us|d|ll|m|re|t|ve|am|was|were|been|will|would|could|did|don|doesn|please|thanks?|ok(ay)?|yes|no|now"
    r"|just|also|so|but|then|than|there|here|those|all|some|one|out|up|about|why|who|where|like|get|give|make|let|new|\d+"
)


class Resemblance(NamedTuple):
    """`score` only orders prompts. `words` are those that the prompt shares with the text that it is closest to."""

    score: float = 0
    words: tuple[str, ...] = ()


def resemblances(prompts: Sequence[str], name: str, texts: Sequence[str]) -> list[Resemblance]:
    """Each prompt's best match among `texts`. It takes two shared words, or one of the name or of a very short text.

    A word that many of the prompts have counts for little.
    """
    rows = [_words(each if len(each) <= 2 * _ENDS else f"{each[:_ENDS]} {each[-_ENDS:]}") for each in prompts]
    best = [Resemblance()] * len(rows)
    if not rows:
        return best
    filler = " ".join(["-0-"] * round(fmean(map(len, rows))))
    with closing(sqlite3.connect(":memory:")) as index:
        # Nothing of a prompt may reach the disk, as a temporary table otherwise can.
        index.execute("PRAGMA temp_store = MEMORY")
        index.execute("CREATE VIRTUAL TABLE prompts USING fts5(words, tokenize = \"porter unicode61 tokenchars '-'\")")
        all_rows = [*map(" ".join, rows), *[filler] * UNRELATED_ROWS]
        index.executemany("INSERT INTO prompts (rowid, words) VALUES (?, ?)", enumerate(all_rows))
        references = [words for text in texts[:_MOST_TEXTS] if (words := _words(text))]
        # For one word at a time, since BM25 is a sum over words and the texts have many in common.
        scores: dict[str, dict[int, float]] = {}
        for word in {word for words in references for word in words}:
            scores[word] = dict(index.execute("SELECT rowid, -rank FROM prompts WHERE prompts MATCH ?", [f'"{word}"']))

    # The stemmer does not join "greeter" and "greeting", so a word of the name is known by its start.
    named = [word[:_NAME_START] for word in _words(name)]
    for words in references:
        shared: dict[int, list[str]] = {}
        # Words with one stem find the same prompts with the same scores, and count once.
        for position, word in enumerate(words):
            if not any(word[:3] == other[:3] and scores[word] == scores[other] for other in words[:position]):
                for row in scores[word]:
                    shared.setdefault(row, []).append(word)
        for row, found in shared.items():
            if len(found) >= 2 or len(words) <= _FEW_WORDS or found[0][:_NAME_START] in named:
                best[row] = max(best[row], Resemblance(sum(scores[word][row] for word in found), tuple(found)))
    return best


def _words(text: str) -> list[str]:
    return [word for word in words_in(text) if not _CONVERSATIONAL.fullmatch(word)]
