"""Skills of every kind, each with the findings that it should get. The real agents are given the same ones."""

from dataclasses import dataclass, field
from pathlib import Path

BODY = "FIRST LINE OF THE BODY\n"
BOTH = "Codex skips the skill and Claude Code loses its description, so no agent loads it as written"
CODEX_SKIPS = "Codex skips the skill."
CLAUDE_LOSES = "Claude Code loses its description."
ALIAS_BOMB = "a0: &a0 [x, x]\n" + "\n".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60))


def front(block):
    return f"---\n{block}\n---\n{BODY}"


def described(value):
    return front(f"description: {value}")


def with_keys(lines):
    return front(f"description: Sorts lists.\n{lines}")


PLAIN = described("Sorts lists.")


def error(line, *words):
    return ("error", line, words)


def warning(line, *words):
    return ("warning", line, words)


@dataclass(frozen=True)
class Sample:
    name: str
    content: str | bytes
    expected: list = field(default_factory=list)
    settings: str | None = None
    linked: str | None = None

    def install(self, skills: Path) -> Path:
        """`linked` names what is a symbolic link: the folder, or its SKILL.md."""
        folder = skills / self.name
        real = skills.parent / "elsewhere" / self.name if self.linked else folder
        real.mkdir(parents=True)
        skills.mkdir(parents=True, exist_ok=True)
        (real / "SKILL.md").write_bytes(self.content.encode() if isinstance(self.content, str) else self.content)
        if self.settings:
            (real / "agents").mkdir()
            (real / "agents/openai.yaml").write_text(self.settings)
        if self.linked == "folder":
            folder.symlink_to(real)
        if self.linked == "file":
            folder.mkdir()
            (folder / "SKILL.md").symlink_to(real / "SKILL.md")
        return folder


CLEAN = [
    Sample("own-keys", with_keys("agents: all\nmodels: any\nversion: 1\nallowedTools: Read\nallowed-tools: Read")),
    Sample("plain", with_keys("name: plain\nlicense: MIT")),
    Sample("crlf", with_keys("name: crlf").replace("\n", "\r\n")),
    Sample("crlf-colon", described("Use when: sorting").replace("\n", "\r\n")),
    Sample("colon", described('Use when: it\'s "messy" or C:\\temp')),
    Sample("folded", described(">-\n  Sorts lists.\n\n  Use when: asked # politely")),
    Sample("literal", described("|\n  Sorts lists.\n  # Twice")),
    Sample("wrapped", described("Sorts lists\n  of any length.\n# a comment\nlicense: MIT")),
    Sample("next-line", described("\n  Sorts lists.")),
    Sample("quoted-below", described('\n  "Sorts: lists."')),
    Sample("commented-block", described("> # folded\n  Sorts lists.")),
    Sample("quoted", described('"Fixes bug #12: \\"tidy\\" \\u00e9" # a comment')),
    Sample("sharp", described("Writes C# & F#.")),
    Sample("backtick", described("`sort` for people")),
    Sample("bracket", described("[beta] Sorts lists.")),
    Sample("number", described("42")),
    Sample("longest", described("\u4e2d" * 1024)),
    Sample("tab-in-text", described("Sorts\tlists.\t")),
    Sample("flow-tools", with_keys("allowed-tools: [Read, Grep]")),
    Sample("block-tools", with_keys("allowed-tools:\n- Read\n- Bash(git:*)")),
    Sample("hint", with_keys("argument-hint: [file] [mode]")),
    Sample("extras", with_keys("when_to_use: On request\nuser-invocable: false\ndisable-model-invocation: false")),
    Sample("every-path", with_keys('paths: "**"')),
    Sample("alias", front("summary: &text Sorts lists.\ndescription: *text")),
    Sample("anchor", front("description: &text Sorts lists.\nsummary: *text")),
    Sample("unknown-twice", with_keys("colour: red\ncolour: blue")),
    Sample("caf\u00e9", with_keys("name: caf\u00e9")),
    Sample("nested-metadata", with_keys("metadata:\n  owner:\n    team: a")),
    Sample("json-metadata", with_keys('metadata: {\n  "owner": {"team": 1},\n}')),
    Sample("empty-metadata", with_keys("metadata:")),
    Sample("padded-fences", "--- \ndescription: Sorts lists.\n---  \nText\n\n---\n"),
    Sample("no-body", "---\ndescription: Sorts lists.\n---"),
    Sample("linked-folder", with_keys("name: linked-folder"), linked="folder"),
    Sample("implicit", PLAIN, settings="policy:\n  allow_implicit_invocation: true\n  products: [codex]"),
    Sample("bad-settings", PLAIN, settings="policy: ["),
]

UNLOADABLE = [
    Sample("empty", "", [error(1, "no frontmatter", BOTH)]),
    Sample("no-frontmatter", BODY, [error(1, "no frontmatter", BOTH)]),
    Sample("blank-first", "\n" + PLAIN, [error(1, "starts on line 2", BOTH)]),
    Sample("comment-first", "<!-- MIT -->\n\n" + PLAIN, [error(1, "starts on line 3", BOTH)]),
    Sample("long-fence", "-" + PLAIN, [error(1, "exactly three hyphens", BOTH)]),
    Sample("unclosed", f"---\ndescription: Sorts lists.\n\n{BODY}", [error(1, "never closed", BOTH)]),
    Sample("unclosed-table", "---\ndescription: Sorts.\n\n| a |\n|---|\n", [error(1, "never closed", BOTH)]),
    Sample("unclosed-rule", "---\ndescription: a\n\nText\nTip: *x\n\n---\n", [error(4, "starts the body", BOTH)]),
    Sample("utf-16", PLAIN.encode("utf-16"), [error(1, "UTF-16", BOTH)]),
    Sample("bare-cr", PLAIN.replace("\n", "\r"), [error(1, "carriage return", BOTH)]),
    Sample("colon-below", described("Sorts lists.\n  Use when: asked"), [error(3, "colon", BOTH)]),
    Sample("colon-above", described("Use when: asked\n  to sort"), [error(2, "colon", BOTH)]),
    Sample("colon-last", described("Sorts these:"), [error(2, "colon", BOTH)]),
    Sample("inner-quotes", described('"Use for "tidy" requests"'), [error(2, "quotes", BOTH)]),
    Sample("apostrophe", described("'It's tidy'"), [error(2, "quotes", BOTH)]),
    Sample("open-quote", described('"Sorts\nlicense: "MIT"'), [error(2, "quotes", BOTH)]),
    Sample("backslash", described('"Matches \\d+"'), [error(2, "backslash", BOTH)]),
    Sample("unindented", described("Sorts\nlists."), [error(3, "Indent it", BOTH)]),
    Sample("comment-inside", described("Fixes bug #12\n  in lists"), [error(3, "start a comment", BOTH)]),
    Sample("no-space", front("license: MIT\ndescription:Sorts"), [error(3, "plain space", BOTH)]),
    Sample("tab-block", described(">\n\tSorts lists."), [error(3, "tab", BOTH)]),
    Sample("other-key", described('Use when: asked\nargument-hint: "a" "b"'), [error(3, "argument-hint", BOTH)]),
    Sample("prose", front("Just some words"), [error(2, "key: value", BOTH)]),
    Sample("no-description", front("license: MIT"), [error(1, "no description", BOTH)]),
    Sample("capital-key", front("Description: Sorts lists."), [error(2, 'only "Description"', BOTH)]),
    Sample("empty-description", described('""'), [error(2, "is empty", BOTH)]),
    Sample("null-description", described("~"), [error(2, "is empty", BOTH)]),
    Sample("hash-first", described("#1 sorter"), [error(2, "comment", BOTH)]),
    Sample("list-description", described("\n  - Sorts"), [error(2, "as a list", BOTH)]),
    Sample("placeholder", described("[TODO]"), [error(2, "as a list", BOTH)]),
    Sample(
        "one-cause-each",
        "\ufeff" + described('"Sorts --- then prints"'),
        [error(1, "BOM", "Codex skips", "no agent"), error(2, "hyphens", "Claude Code loses", "no agent")],
    ),
    Sample(
        "many-causes",
        "\ufeff" + front('description: "a" b\nmetadata: hello\nlicense: "MIT\nname: Many'),
        [warning(1, "BOM"), error(2, BOTH), warning(3, "metadata"), error(4, BOTH), warning(5, "specification")],
    ),
]

ONE_AGENT = [
    Sample("bom", "\ufeff" + PLAIN, [warning(1, "BOM", CODEX_SKIPS)]),
    Sample("latin-1", described("Caf\u00e9 menus").encode("latin-1"), [warning(2, "0xE9", "Codex skips")]),
    Sample("latin-1-body", PLAIN.encode() + b"\x92\n", [warning(5, "0x92", "Codex skips")]),
    Sample("control", described("Sorts\x07lists."), [warning(2, "U+0007", CODEX_SKIPS)]),
    Sample("separator", described("Sorts\u2028lists."), [warning(2, "U+2028", CODEX_SKIPS)]),
    Sample("surrogates", described('"Sorts \\ud83d\\ude00"'), [warning(2, "escape", CODEX_SKIPS)]),
    Sample("twice", with_keys("description: Prints lists."), [warning(3, "also on line 2", CODEX_SKIPS)]),
    Sample("tabs", with_keys("metadata:\n\ta: b\ntags:\n\t- c"), [warning(4, "tab", CODEX_SKIPS)]),
    Sample("bold", described("**Sorts** lists."), [warning(2, "* has a meaning", CODEX_SKIPS)]),
    Sample("glob", with_keys("globs: *.py"), [warning(3, "globs", CODEX_SKIPS)]),
    Sample("long-name", with_keys("name: " + "n" * 65), [warning(3, "65 characters", CODEX_SKIPS)]),
    Sample("list-name", with_keys("name: [a]"), [warning(3, "as a list", CODEX_SKIPS)]),
    Sample("text-metadata", with_keys("metadata: hello"), [warning(3, "not a mapping", CODEX_SKIPS)]),
    Sample("list-metadata", with_keys("metadata:\n  - a: b"), [warning(3, "not a mapping", CODEX_SKIPS)]),
    Sample("short-list", with_keys("metadata:\n  short-description: [a]"), [warning(4, "as a list", CODEX_SKIPS)]),
    Sample("repair-metadata", described('Use when: asked\nmetadata: {"a": 1}'), [warning(2, "colon", CODEX_SKIPS)]),
    Sample("long-closing", f"---\ndescription: Sorts.\n----\n{BODY}", [warning(1, "never closed", CODEX_SKIPS)]),
    Sample("linked-file", PLAIN, [warning(1, "symbolic link", CODEX_SKIPS)], linked="file"),
    Sample("indented-fence", " " + PLAIN, [warning(1, "indented", CLAUDE_LOSES)]),
    Sample("quoted-hyphens", described('"Sorts --- then prints"'), [warning(2, "hyphens", CLAUDE_LOSES)]),
    Sample("nested-colon", with_keys("metadata:\n  note: a: b"), [warning(4, "colon", CLAUDE_LOSES)]),
    Sample("repair-block", described(">\n  Sorts.\nargument-hint: [a] [b]"), [warning(4, "hint", CLAUDE_LOSES)]),
    Sample("flush-quote", described('"Sorts\nlists."'), [warning(3, "not indented", CLAUDE_LOSES)]),
    Sample("manual", with_keys("disable-model-invocation: yes"), [warning(3, "Claude Code hides")]),
    Sample("paths", with_keys('paths: ["src/**"]'), [warning(3, "Claude Code hides")]),
    Sample("explicit", PLAIN, [warning(2, "Codex hides")], settings="policy:\n  allow_implicit_invocation: false"),
    Sample("product", PLAIN, [warning(2, "Codex hides")], settings="policy:\n  products: [chatgpt]"),
]

MISREAD = [
    Sample(
        "underscored-key",
        with_keys("disable_model_invocation: true"),
        [warning(3, 'ignore it. Did you mean "disable-model-invocation"?')],
    ),
    Sample("hyphenated-key", with_keys("when-to-use: For lists."), [warning(3, 'Did you mean "when_to_use"?')]),
    Sample("misspelt-key", with_keys("user-invokable: false"), [warning(3, 'Did you mean "user-invocable"?')]),
    Sample("camel-key", with_keys("disableModelInvocation: true"), [warning(3, '"disable-model-invocation"?')]),
    Sample("key-in-metadata", with_keys("metadata:\n  disable-model-invocation: true"), [warning(4, "top level")]),
    Sample("key-of-codex", with_keys("allow_implicit_invocation: false"), [warning(3, "agents/openai.yaml")]),
    Sample(
        "hash", described("Fixes bug #12"), [warning(2, 'Codex and Claude Code read the description as "Fixes bug"')]
    ),
    Sample(
        "hash-colon", described("Use when: bug #12"), [warning(2, 'Codex reads the description as "Use when: bug"')]
    ),
    Sample("hash-below", described("Sorts\n  list #2"), [warning(3, '"Sorts list"')]),
    Sample("hyphens", described("Sorts --- prints"), [warning(2, 'Claude Code reads the description as "Sorts"')]),
    Sample("rule-in-block", described("|\n  Sorts\n  ---\n  prints"), [warning(4, "Codex and Claude Code", '"Sorts"')]),
    Sample("hyphen-comment", with_keys("# --- more\nlicense: MIT"), [warning(3, "Claude Code ignores the rest")]),
    Sample("tag", described("!important Sorts"), [warning(2, '"!important"', '"Sorts"')]),
    Sample("new-key", described("Sorts.\nUse when: asked"), [warning(3, "new key", '"Sorts."')]),
    Sample("long", described("a" * 1100), [warning(2, "1,100 characters. Codex cuts it at 1,024. ")]),
    Sample("longer", described("a" * 1600), [warning(2, "Codex cuts", "Claude Code cuts it at 1,536")]),
    Sample("long-when", with_keys("when_to_use: " + "a" * 1530), [warning(3, "Claude Code cuts them")]),
    Sample("angles", described("Sorts a <table>"), [warning(2, "Claude Code", "&lt;")]),
    Sample("renamed", with_keys("name: other"), [warning(3, "Codex lists", "Claude Code by its folder")]),
    Sample("Upper_Case", with_keys("name: Upper_Case"), [warning(3, "specification")]),
]

TOO_LARGE = [
    Sample("huge", PLAIN + "a" * 1_000_000, [error(1, "1,000,000 bytes")]),
    Sample("huge-frontmatter", with_keys("notes: " + "a" * 70_000), [error(1, "65,536 characters")]),
    Sample("alias-bomb", with_keys(ALIAS_BOMB), [error(14, "aliases")]),
]

READABLE = CLEAN + UNLOADABLE + ONE_AGENT + MISREAD
