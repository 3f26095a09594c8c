"""Edits and diffs, in memory."""

import subprocess

import pytest

from evalcore.errors import SkilltrialError
from evalcore.patch.diff import parse_diff
from evalcore.patch.edits import patch_from_diff, patch_from_edits
from evalcore.records.patch import Edit
from tests.support.suites import write


def after(patch):
    return {change.path: change.after and patch.contents[change.after.digest] for change in patch.changes}


def edited(root, *edits):
    return after(patch_from_edits(root, [Edit(path=path, old=old, new=new) for path, old, new in edits]))


@pytest.mark.parametrize("saved", [b"a\nb\nc\n", b"\xef\xbb\xbfa\r\nb\r\nc\r\n", b"a\nb\nc\n\xe9"])
def test_the_bytes_around_an_edit_stay(tmp_path, saved):
    write(tmp_path, {"f.md": saved})
    line_end = b"\r\n" if b"\r" in saved else b"\n"
    expected = {"f.md": saved.replace(b"b" + line_end, b"B" + line_end + b"\\1" + line_end)}
    assert edited(tmp_path, ("f.md", "a\nb", "a\nB\n\\1")) == expected
    assert edited(tmp_path, ("f.md", "\nb", "\nB\n\\1")) == expected
    assert (
        after(patch_from_diff(tmp_path, parse_diff("--- f.md\n+++ f.md\n@@ -7,9 +7,2 @@\n a\n-b\n+B\n+\\1\n c\n")))
        == expected
    )


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (("f.md", "aa", "x"), "occurs 2 times"),
        (("f.md", "z", "x"), "does not occur"),
        (("f.md", "", "x"), "only makes a new file"),
        (("f.md", "aaa", "aaa"), "changes nothing"),
        (("g.md", "a", "x"), "There is no g.md"),
        (("../outside.md", "", "x"), "not a file inside"),
        (("link/new.md", "", "x"), "not a file inside"),
        (("f.md/below", "", "x"), "lies below a file"),
        ((".git/hooks/pre-commit", "", "x"), "git's own"),
        (("skill/f.md", "a", "x"), "must start at"),
        (("skills/skill/new.md", "", "x"), "must start at"),
        (("f.md", "aaa", "\ud83d"), "not UTF-8"),
        (("a\0b", "", "x"), "not a file inside"),
    ],
)
def test_refusals(tmp_path, edit, message):
    root = tmp_path / "skills/skill"
    write(root, {"f.md": "aaa"})
    (root / "link").symlink_to(tmp_path)
    with pytest.raises(SkilltrialError, match=message):
        edited(root, edit)


def test_a_diff_made_by_git(tmp_path):
    lines = "".join(f"line {number}\n" for number in range(30))
    old = {
        "long.md": lines + "-- dashes\nlast",
        "gone.md": "x\n",
        "moved.md": "same\n" * 9,
        "ü b.md": "1\n",
        "run": "x\n",
    }
    new = {
        "long.md": lines.replace("line 2\n", "two\n") + "++ pluses\nlast\n",
        "there.md": old["moved.md"],
        "ü b.md": "2",
        "sub/empty": "",
        "run": "x\n",
    }
    for folder in ("skill", "work"):
        write(tmp_path / folder, old)

    def git(script):
        return subprocess.run(
            script, shell=True, cwd=tmp_path / "work", check=True, capture_output=True, text=True
        ).stdout

    git("git init && git add . && git -c user.name=a -c user.email=a@example.com commit -m a && rm gone.md moved.md")
    write(tmp_path / "work", new)
    patch = patch_from_diff(tmp_path / "skill", parse_diff(git("chmod +x run && git add -A && git diff --cached")))
    assert after(patch) == {"gone.md": None, "moved.md": None} | {path: text.encode() for path, text in new.items()}
    assert [change.path for change in patch.changes if change.after and change.after.mode == 0o755] == ["run"]


HEAD = "--- a/f.md\n+++ b/f.md\n"


@pytest.mark.parametrize(
    "diff",
    [
        f"{HEAD}@@\n b\n-c\n+C\n@@\n-a\n+A\n b\n\n",
        f"Here it is:\n```diff\n{HEAD}@@\n-a\n+A\n b\n@@\n b\n-c\n+C\n```\n\n+ It also tidies.",
        f"{HEAD}@@\n-a\n+A\n\n{HEAD}@@\n-c\n+C\n",
        f"```diff\n{HEAD}@@\n-a\n+A\n```\nAnd:\n```diff\n{HEAD}@@\n-c\n+C\n```\n",
        f"Subject: [PATCH] Shout\n\n---\n f.md | 4 ++--\n\n{HEAD}@@\n-a\n+A\n b\n-c\n+C\n-- \n2.43.0\n\n",
    ],
)
def test_diffs_as_models_write_them(tmp_path, diff):
    write(tmp_path, {"f.md": "a\nb\nc\n"})
    assert after(patch_from_diff(tmp_path, parse_diff(diff))) == {"f.md": b"A\nb\nC\n"}


@pytest.mark.parametrize(
    ("diff", "message"),
    [
        (f"--- /dev/null\n+++ b/new.md\n+one\n{HEAD}@@\n-a\n+A", 'no "@@" line'),
        (f"{HEAD}@@\n-a\n+A\n--- /dev/null\n+++ b/new.md\n+one", 'no "@@" line'),
        (f"{HEAD}@@ a\n+under a", "where its lines go"),
        (f"{HEAD}@@\n-a\n+A\n```sh\n-old\n+new\n", "starts with none of"),
        (f"```diff\n{HEAD}@@\n-a\n+A\n```\n\n+new\n```\n", "starts with none of"),
        (f"{HEAD}@@\n-a\n+A\ndiff --git a/new.md b/new.md\nnew file mode 100644\n+one", 'no "@@" line'),
        ("--- a/alias.md\n+++ /dev/null\n@@ -1 +0,0 @@\n-a", "is a link"),
    ],
)
def test_a_diff_is_never_applied_in_part_or_by_a_guess(tmp_path, diff, message):
    write(tmp_path, {"f.md": "a\n"})
    (tmp_path / "alias.md").symlink_to("f.md")
    with pytest.raises(SkilltrialError, match=message):
        patch_from_diff(tmp_path, parse_diff(diff))


@pytest.mark.parametrize(
    ("hunk", "expected"), [("-1 +1,2 @@\n+x\n \n", b"x\n\na\n"), ("-1,0 +2 @@\n+x\n\n", b"\nx\na\n")]
)
def test_a_blank_line_as_the_only_context(tmp_path, hunk, expected):
    write(tmp_path, {"f.md": "\na\n"})
    assert after(patch_from_diff(tmp_path, parse_diff(f"{HEAD}@@ {hunk}"))) == {"f.md": expected}
