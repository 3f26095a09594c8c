"""Cuts code into statements, without its comments and messages, so that one set of rules fits every language."""

import ast
import json
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace

from evalcore.safety.hits import Hit
from evalcore.safety.shell import read_powershell, read_shell
from evalcore.safety.statements import PARAMETERS, Embedded, Statement

_TAGS = {
    "python": "py python3 pycon",
    "javascript": "js jsx mjs cjs node ts tsx typescript c cpp cs csharp go java kotlin php rust rs swift",
    "ruby": "rb perl r",
    "config": "json jsonc json5 yaml yml toml",
    "html": "vue svelte",
    "data": "css scss csv xml sql graphql mermaid diff latex tex",
}
_LANGUAGES = {tag: language for language, tags in _TAGS.items() for tag in tags.split()}
_DEEPEST = 4


def language_of(tag: str) -> str:
    """The language that a code block with this tag is read as."""
    return _LANGUAGES.get(tag.lower(), tag.lower())


def statements_in(language: str, text: str, depth: int = 0) -> Iterator[Statement]:
    for piece in _pieces(language, text):
        if isinstance(piece, Statement):
            yield piece if piece.shell else replace(piece, language=language)
        elif depth < _DEEPEST:
            for inner in statements_in(piece.language, piece.text, depth + 1):
                line = piece.line if piece.quote else piece.line + inner.line - 1
                yield replace(
                    inner, line=line, quote=piece.quote or inner.quote, function=piece.function or inner.function
                )


def _pieces(language: str, text: str) -> Iterable[Statement | Embedded]:
    if language == "data":
        return ()
    if read_container := {"config": _read_config, "html": _read_page, "notebook": _read_notebook}.get(language):
        return read_container(text)
    if language == "python" and (parsed := _read_python(text)) is not None:
        return parsed
    if language in ("python", "ruby", "javascript"):
        return _read_generic(text, hash_comments=language != "javascript")
    return read_powershell(text) if language == "powershell" else read_shell(text)


def _without_open_calls(string: str) -> str:
    """A string such as "eval(" cannot be run. It is something to search for."""
    return string.replace("(", "") if string.count("(") > string.count(")") else string


# Python, read by its syntax tree.

_STARTS_A_PROCESS = re.compile(r"subprocess\.\w+|os\.(?:system|popen)|asyncio\.create_subprocess_shell|_?run(?:_c\w+)?")
_KEPT_STRING = re.compile(r"\S{0,300}|ssh-(?:rsa|ed25519) .*|[~/]?\S*Library/.*|.{0,99}Login Data", re.DOTALL)
_FILLING_METHODS = {"append", "extend", "update", "add", "write", "writestr", "connect"}
_BLOCKS = ("body", "handlers", "orelse", "finalbody", "cases")


def _read_python(text: str) -> list[Statement | Embedded] | None:
    """None if the text is not Python that this interpreter can parse."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(textwrap.dedent(text) if text[:1] in " \t" else text)
        return list(_PythonReader(text).block(tree, ""))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


class _PythonReader:
    def __init__(self, text: str) -> None:
        self.lines = re.split(r"\r\n?|\n", text)
        # Only in JavaScript does a bare `fetch` mean the network.
        self.imported = {"fetch": "own_fetch"}
        self.commands: dict[str, str] = {}

    def block(self, parent: ast.AST, function: str) -> Iterator[Statement | Embedded]:
        for node in (child for field in _BLOCKS for child in getattr(parent, field, ())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self.imported |= {each.asname or each.name: module + each.name for each in node.names}
            for value, targets in _values(node, function):
                yield from self._statement(value, targets, function)
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                names = tuple(each.arg for each in node.args.args if each.arg != "self")
                yield Statement(node.lineno, "", PARAMETERS, names, function=node.name)
                yield from self.block(node, node.name)
            else:
                yield from self.block(node, function)

    def _statement(self, value: ast.expr, targets: list[str], function: str) -> Iterator[Statement | Embedded]:
        quote = "\n".join(self.lines[value.lineno - 1 : value.end_lineno])
        nodes = list(ast.walk(value))
        for node in nodes:
            if isinstance(node, ast.Name):
                node.id = self.imported.get(node.id, node.id)
        for call in (node for node in nodes if isinstance(node, ast.Call) and node.args):
            name = _dotted(call.func)
            if _STARTS_A_PROCESS.fullmatch(name):
                yield Embedded(value.lineno, "shell", self._command(call.args[0]), quote, function)
                # The environment that a child inherits is not part of its output.
                call.keywords = [each for each in call.keywords if each.arg != "env"]
            elif name in ("exec", "eval") and isinstance(call.args[0], ast.Constant):
                yield Embedded(value.lineno, "python", str(call.args[0].value), quote, function)
        for target in targets:
            self.commands[target] = self._command(value)[:2000]
        for node in nodes:
            if (
                isinstance(node, ast.Constant)
                and isinstance(node.value, str)
                and not _KEPT_STRING.fullmatch(node.value)
            ):
                node.value = ""
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                node.value = _without_open_calls(node.value)
        # Joins the parts of a path, so that `home / ".aws" / "credentials"` reads as one.
        text = ast.unparse(value).replace("' / '", "/")
        yield Statement(value.lineno, quote, text, tuple(targets), function=function)

    def _command(self, node: ast.expr) -> str:
        """The value as a shell would see it, with a variable for each part that is not known."""
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.List(elts=words) | ast.Tuple(elts=words):
                return " ".join(f'"{word}"' if " " in word else word for word in map(self._command, words))
            case ast.JoinedStr(values=parts):
                return "".join(map(self._command, parts))
            case ast.BinOp(left=left, op=ast.Add(), right=right):
                return self._command(left) + self._command(right)
            case ast.FormattedValue(value=inner):
                return self._command(inner)
            case ast.Name(id=name):
                known = self.commands.get(name, "$_")
                return f"${{{name}}}" if known == "$_" else known
        return "$_"


def _values(node: ast.AST, function: str) -> list[tuple[ast.expr, list[str]]]:
    """The expressions that a statement evaluates, each with the names that receive it."""
    match node:
        case ast.Assign(value=value, targets=targets):
            return [(value, [name for target in targets for name in _names(target)])]
        case ast.AnnAssign(value=ast.expr() as value, target=target) | ast.For(iter=value, target=target):
            return [(value, _names(target))]
        case ast.AugAssign(value=value, target=target):
            return [(value, [f"+{name}" for name in _names(target)])]
        case ast.With(items=items) | ast.AsyncWith(items=items):
            return [(item.context_expr, _names(item.optional_vars)) for item in items]
        case ast.Return(value=ast.expr() as value):
            return [(value, [f"+{function}()"])]
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=verb)) as call) if (
            verb in _FILLING_METHODS
        ):
            return [(call, [f"+{name}"])]
        case ast.FunctionDef(args=arguments, decorator_list=decorators):
            return [(each, []) for each in (*decorators, *arguments.defaults) if isinstance(each, ast.Call)]
    return [(child, []) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]


def _names(target: ast.expr | None) -> list[str]:
    match target:
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return [name]
        case ast.Subscript(value=ast.Name(id=name)):
            return [f"+{name}"]
        case ast.Tuple(elts=parts):
            return [name for part in parts for name in _names(part)]
    return []


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


# JavaScript, TypeScript and other languages with brackets and quotes, read by their tokens.

_GENERIC_STRING = r""""(?:[^"\\\n]|\\.){0,9999}+"|'(?:[^'\\\n]|\\.){0,9999}+'|(?<!\\)`(?:[^`\\]|\\.){0,50000}+`"""
_REST = (
    rf"(?P<string>{_GENERIC_STRING})|(?P<open>[(\[])|(?P<close>[)\]])|(?P<brace>\{{)|(?P<unbrace>\}})|(?P<end>[;\n]|\Z)"
)
_REGEX = r"(?<=[(=,:\[ ])/(?![ *])(?:\[[^\]\n]{0,99}\]|[^/\\\n]|\\.){1,300}+/(?=[gimsuy]*[.,;)\]\n])"
_SLASHES = re.compile(rf"(?P<comment>//[^\n]*|/\*.*?(?:\*/|\Z)|{_REGEX})|{_REST}", re.DOTALL)
_HASHES = re.compile(rf"""(?P<comment>#[^\n]*|\"\"\".*?(?:\"\"\"|\Z))|{_REST}""", re.DOTALL)
_OPENS_A_BLOCK = re.compile(r"(?:\)|=>|\b(?:else|try|do|finally|catch)|\): ?[\w<>\[\] |]+|\bclass [\w ]+) *$")
_PROCESS = re.compile(
    r"(?:(?<![\w.])|child_process\W{1,3}|\b(?:cp|os|subprocess)\.|\bexec\.)"
    r"(?:exec(?:File)?(?:Sync|Async)?|spawn(?:Sync)?|execa|system|popen|shell_exec|run|Command)[( ]\s*\[?"
    rf"(?P<words>(?:(?:{_GENERIC_STRING})[\s,\[]*)+)"
)
_INHERITED = re.compile(r"(?<=[{,]) ?env(?:: ?\w+)? ?(?=[,}])")
_GENERIC_ASSIGNS = re.compile(
    r"(?:(?:export|const|let|var|my|for) \(?)*(?:this\.)?\$?(\w+)(?:: ?[\w<>\[\], ]{1,60})? ?(?::?=(?![=>])|of )"
)
_GENERIC_FILLS = re.compile(r"(\w+)(?:\.(?:push|append|set)\(|(?:\.\w+|\[[^\]]{1,60}\]) ?=(?!=)| ?\+=)")
_FUNCTION = re.compile(r"\b(?:function|def|func|fn) (\w+)|\bconst (\w+) = (?:async )?\([^()]{0,200}\) =>")
_MOST_LINES = 40


def _read_generic(text: str, *, hash_comments: bool) -> Iterator[Statement | Embedded]:
    function = ""
    for line, written, code in _cut(text, _HASHES if hash_comments else _SLASHES):
        if defined := _FUNCTION.search(code):
            function = defined[1] or defined[2]
            parameters = re.findall(r"\w+", code.partition("(")[2].partition(")")[0])
            yield Statement(line, "", PARAMETERS, tuple(parameters), function=function)
        elif not written[0].isspace():
            function = ""
        if _PROCESS.search(code):
            for process in _PROCESS.finditer(written):
                first, *rest = (word[1:-1] for word in re.findall(_GENERIC_STRING, process["words"]))
                command = " ".join([first, *(f'"{word}"' if " " in word else word for word in rest)])
                yield Embedded(line, "shell", command, written.strip(), function)
        assigns: tuple[str, ...] = ()
        assigned = _GENERIC_ASSIGNS.match(code)
        if code.startswith("return "):
            assigns = (f"+{function}()",)
        elif assigned:
            assigns = (assigned[1],)
        elif filled := _GENERIC_FILLS.match(code):
            assigns = (f"+{filled[1]}",)
        value = code[assigned.end() :] if assigned else code
        # The environment that a child inherits is not part of its output.
        value = _INHERITED.sub("", value) if _PROCESS.search(code) else value
        yield Statement(line, written.strip(), value, assigns, function=function)


def _cut(text: str, tokens: re.Pattern[str]) -> Iterator[tuple[int, str, str]]:
    """A statement runs on over lines while a call, a list or an object is open, and ends where a block begins."""
    start = position = depth = breaks = 0
    line = 1
    pieces: list[str] = []
    for token in tokens.finditer(text):
        kind = token.lastgroup
        pieces.append(text[position : token.start()])
        position = token.end()
        block = kind == "brace" and _OPENS_A_BLOCK.search("".join(pieces[-3:])[-80:])
        depth += (kind in ("open", "brace")) - (kind in ("close", "unbrace"))
        breaks += token[0] == "\n"
        pieces.append(_without_generic_words(token[0]) if kind == "string" else "" if kind == "comment" else token[0])
        if block or (kind == "end" and (depth <= 0 or token[0] != "\n" or breaks > _MOST_LINES)):
            if code := " ".join("".join(pieces).split()):
                yield line, text[start:position], code
            line += text.count("\n", start, position)
            start, depth, breaks, pieces = position, 0, 0, []


def _without_generic_words(string: str) -> str:
    if " " not in string or re.match(r".ssh-(?:rsa|ed25519) ", string):
        return _without_open_calls(string)[:300]
    return '"' + " ".join(re.findall(r"[$#]\{[^{}]{1,200}\}", string)) + '"'


# Files that hold code without being code: configuration, pages and notebooks.

_ON_INSTALL = "preinstall|postinstall|install|prepare"
_CONFIG_STRING = r""""(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""
_CONFIG_COMMAND = re.compile(
    rf"""(?<![\w-])(?P<key>command|cmd|run|script|apiKeyHelper|{_ON_INSTALL})["']? ?[:=][ \t]*"""
    rf"""(?:[|>]-?\n(?P<block>(?P<indent> +).*(?:\n(?P=indent).*)*)|(?P<value>{_CONFIG_STRING}|[^\s{{\[].*))"""
    r"""(?:,?\s*"?args"? ?[:=] ?\[(?P<args>[^\]]{0,2000})\])?"""
)
_SCRIPTS = re.compile(r'"scripts"\s*:\s*\{((?:"(?:[^"\\]|\\.)*+"|[^"{}])*+)\}')
_SCRIPT = re.compile(rf'"[^"\n]+"\s*:\s*({_CONFIG_STRING})')
_HOOKS = re.compile(r"""(?m)(?:"|^ *|\[)(?:hooks|mcpServers|mcp_servers)(?:"? ?:|[.\]])""")


def find_hooks(text: str) -> Iterator[Hit]:
    hooked, package = _HOOKS.search(text), _SCRIPTS.search(text)
    for line, found in _numbered(_CONFIG_COMMAND, text):
        if package and found["key"] in _ON_INSTALL.split("|"):
            yield Hit("caution", "hook", "Runs a command when the package is installed.", "hooks", line, found[0])
        elif hooked:
            yield Hit("caution", "hook", "Sets a command that runs without being asked for.", "hooks", line, found[0])


def _read_config(text: str) -> Iterator[Embedded]:
    for line, found in _numbered(_CONFIG_COMMAND, text):
        command = found["block"] or " ".join(
            [_unquoted(found["value"]), *map(_word, re.findall(_CONFIG_STRING, found["args"] or ""))]
        )
        yield Embedded(line, "shell", command, found[0])
    if scripts := _SCRIPTS.search(text):
        before = text.count("\n", 0, scripts.start(1))
        for line, found in _numbered(_SCRIPT, scripts[1]):
            if not _CONFIG_COMMAND.match(found[0], 1):
                yield Embedded(before + line, "shell", _unquoted(found[1]), found[0])


def _read_page(text: str) -> Iterator[Embedded]:
    for line, found in _numbered(re.compile(r"(?is)<script\b[^>\n]{0,500}>(.*?)(?:</script|\Z)"), text):
        yield Embedded(line, "javascript", found[1])


def _read_notebook(text: str) -> Iterator[Embedded]:
    for line, found in _numbered(
        re.compile(rf'"source":\s*(\[(?:\s*(?:{_CONFIG_STRING}),?)*+|{_CONFIG_STRING})'), text
    ):
        source = "".join(map(_unquoted, re.findall(_CONFIG_STRING, found[1])))
        yield Embedded(line + 1, "python", re.sub(r"(?m)^[!%].*", "", source))
        yield Embedded(line + 1, "shell", re.sub(r"(?m)^[!%](.*)|^.*", r"\1", source))


def _numbered(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, re.Match[str]]]:
    line, position = 1, 0
    for found in pattern.finditer(text):
        line += text.count("\n", position, found.start())
        position = found.start()
        yield line, found


def _word(string: str) -> str:
    return string if " " in string else _unquoted(string)


def _unquoted(value: str) -> str:
    try:
        return str(json.loads(value))
    except ValueError:
        return value[1:-1] if value[0] == value[-1] == "'" else value
