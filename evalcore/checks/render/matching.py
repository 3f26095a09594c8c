"""Whether a text is among what OCR read. It forgives OCR's usual slips, and no wrong number."""

import re
import unicodedata

from rapidfuzz.distance import Levenshtein

_CHARACTERS_PER_SLIP = 8
# Thai, Japanese, Chinese and Korean, where a word may end at any character.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|(?<=\d)\.(?=\d))+")
_LOOK_ALIKES = str.maketrans("01i", "oll")


def occurs(wanted: str, read: str) -> bool:
    """Whole words, however they are spaced."""
    target, words = "".join(_words(wanted)), _words(read)
    slips = len(target) // _CHARACTERS_PER_SLIP
    for start in range(len(words)):
        joined = ""
        for word in words[start : start + len(target) + slips]:
            joined += word
            if len(joined) > len(target) + slips:
                break
            if len(joined) >= len(target) - slips and _is_near(target, joined, slips):
                return True
    return False


def _words(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).casefold()
    return _WORD.findall(re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", plain))


def _is_near(target: str, seen: str, slips: int) -> bool:
    edits = Levenshtein.editops(target.translate(_LOOK_ALIKES), seen.translate(_LOOK_ALIKES))
    lost = [target[edit.src_pos] for edit in edits if edit.tag != "insert"]
    gained = [seen[edit.dest_pos] for edit in edits if edit.tag != "delete"]
    return len(edits) <= slips and all(map(str.isalpha, lost + gained))
