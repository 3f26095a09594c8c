import pytest

from evalcore.skill.sections import OPENING, estimate_tokens, split_sections, without_section
from evalcore.text import decode_losslessly, encode_losslessly

FRONTMATTER = "---\nname: notes\n# a comment\ndescription: Writes notes.\n---\n\n"
STEPS = "## Steps\n\n```sh\n# no heading\n```\n\n> # nor this\n\n    # nor this\n\n"
SKILL = f"{FRONTMATTER}Read this first.\n\n# Notes\n\n{STEPS}### Détail\nOne\u2028line\x0c.\n\nStyle\n-----\nBe brief."


def test_only_real_headings_start_a_section():
    assert [(it.heading, it.level, it.line, it.has_text) for it in split_sections(SKILL)] == [
        (OPENING, 0, 7, True),
        ("Notes", 1, 9, False),
        ("Steps", 2, 11, True),
        ("Détail", 3, 21, True),
        ("Style", 2, 24, True),
    ]


def test_the_sections_are_the_whole_body():
    assert FRONTMATTER + "".join(SKILL[it.start : it.end] for it in split_sections(SKILL)) == SKILL


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_removing_a_section_leaves_every_other_byte(mark, line_end):
    def saved(text):
        return mark + text.encode().replace(b"\n", line_end).replace(b"first", b"f\xefrst")

    text = decode_losslessly(saved(SKILL))
    sections = split_sections(text)
    assert encode_losslessly(without_section(text, sections[2])) == saved(SKILL.replace(STEPS, ""))
    assert [(it.line, it.tokens) for it in sections] == [(it.line, it.tokens) for it in split_sections(SKILL)]


@pytest.mark.parametrize(
    ("text", "headings"),
    [("", []), (FRONTMATTER, []), (FRONTMATTER.strip(), []), ("\ufeff# A\nb", ["A"]), ("#\n# A\n# A", ["#", "A", "A"])],
)
def test_a_file_may_lack_a_body_or_frontmatter(text, headings):
    assert [section.heading for section in split_sections(text)] == headings


def test_a_token_is_four_characters():
    assert [estimate_tokens(text) for text in ("", "abcd", "abcde", "\ufeffabc\r\n")] == [0, 1, 2, 1]
