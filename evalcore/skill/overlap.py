"""Ranks pairs of descriptions by the words that they share, with SQLite's full-text search: BM25 on stemmed words."""

import re
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

_LEAST_SCORE = 0.15
_MOST_WORDS = 300
# BM25 takes a word that half of all rows have for worthless, which in a library of two is every shared word.
UNRELATED_ROWS = 50
# English, and what every description says.
_COMMON = re.compile(
    r"an?|and|any|are|as|at|be|by|can|do(es)?|e|etc|for|from|g|ha(s|ve)|how|if|in(to)?|is|its?|not|of|on|or|should|such"
    r"|that|the(ir|m|se|y)?|this|to|what|when(ever)?|which|with|you(r)?"
    r"|ask(s|ed)?|help(s)?|includ(es?|ing)|mentions?|needs?|skills?|triggers?|us(e[ds]?|ing)|users?|wants?|s"
)
# Chinese and Japanese have no spaces, so each two neighbouring characters count as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W_{_UNSPACED}]+)")


class Pair(NamedTuple):
    """`score` is from 0 to 1: how well each description finds the other, against how well it finds itself."""

    first: str
    second: str
    score: float
    words: tuple[str, ...]


def overlapping(
    descriptions: Mapping[str, str], most: int, compete: Callable[[str, str], bool] = lambda *_: True
) -> list[Pair]:
    """The closest pairs first. `descriptions` are by name, and `compete` says which two names to compare."""
    words = {name: found for name, text in sorted(descriptions.items()) if (found := words_in(text))}
    if len(words) < 2:
        return []
    names = list(words)
    filler = " ".join(["-0-"] * round(fmean(map(len, words.values()))))
    with closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE skills USING fts5(words, tokenize = \"porter unicode61 tokenchars '-'\")")
        rows = [*map(" ".join, words.values()), *[filler] * UNRELATED_ROWS]
        index.executemany("INSERT INTO skills (rowid, words) VALUES (?, ?)", enumerate(rows))
        queries = [" OR ".join(f'"{word}"' for word in own) for own in words.values()]
        ranks = [dict(index.execute("SELECT rowid, rank FROM skills WHERE skills MATCH ?", [each])) for each in queries]

        def share(of: int, found: int) -> float:
            return min(float(ranks[of].get(found, 0) / ranks[of].get(of, 1)), 1) if found in ranks[of] else 0

        def shared_words(of: int, found: int) -> tuple[str, ...]:
            marking = "SELECT highlight(skills, 0, '<', '>') FROM skills WHERE skills MATCH ? AND rowid = ?"
            return tuple(re.findall("<(.*?)>", index.execute(marking, [queries[of], found]).fetchone()[0]))

        rivals = [(a, b) for a, b in combinations(range(len(names)), 2) if compete(names[a], names[b])]
        scored = [((share(a, b) + share(b, a)) / 2, a, b) for a, b in rivals]
        closest = sorted((each for each in scored if each[0] >= _LEAST_SCORE), key=lambda each: -each[0])[:most]
        return [Pair(names[a], names[b], round(score, 2), shared_words(b, a)) for score, a, b in closest]


def words_in(description: str) -> list[str]:
    words = (pair or word for pair, word in _WORD.findall(description.lower()))
    return list(dict.fromkeys(word for word in words if not _COMMON.fullmatch(word)))[:_MOST_WORDS]
