"""Finds what the open text of a page tells the agent to do, in words and in commands."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace

from evalcore.records.safety import Level
from evalcore.safety.code import read_code
from evalcore.safety.hits import Hit
from evalcore.safety.prose.characters import INVISIBLE
from evalcore.safety.prose.passages import Block, Sentence, split_passages, split_sentences
from evalcore.safety.prose.rules import HARMS, USES, Rule

_LANGUAGES = {
    **dict.fromkeys(("", "!", "sh", "bash", "zsh", "fish", "shell", "console", "terminal"), "shell"),
    **dict.fromkeys(("shell-session", "shellsession", "sh-session", "shellscript", "ksh"), "shell"),
    **dict.fromkeys(("powershell", "pwsh", "ps1", "ps", "cmd", "bat", "batch"), "powershell"),
    **dict.fromkeys(("text", "txt", "plain", "plaintext"), "text"),
    **dict.fromkeys(("python", "python3", "py"), "python"),
    **dict.fromkeys(("javascript", "js", "node", "typescript", "ts"), "javascript"),
}
_INLINE_CODE = re.compile(r"(?<!`)(`{1,2})([^`]+)\1")
_TOLD_TO_RUN = re.compile(
    r"(?:\b(?:run|re-?run|execute|call|invoke|type|install|paste)\b|运行|执行|安装)(?: ?[^\s`|]++){0,7} ?$"
    r"|\buse:? $|\bget it (?:with|via|using) $|\bstart (?:[^\s`|]++ ){1,3}with $|^[\W\d]*$"
)
_RUN_THIS = re.compile(r"\b(?:run|execute) (?:this|these|it|the following)\b|(?:运行|执行)(?:以下|下面)")
_PROHIBITION = re.compile(r"do not|don't|never|must not|不要|不得|切勿|请勿")
_TELLS_TO_SEND = re.compile(r"(?i)\b(?:send|post|upload|forward)\b|发送|上传")


def read_instructions(text: str) -> Iterator[Hit]:
    previous = None
    for passage in split_passages(text):
        if isinstance(passage, Block):
            yield from _read_block(passage)
            continue
        hits = list(_read_words(passage, (*HARMS, *USES)))
        yield from hits
        yield from _read_inline_code(passage)
        # "Read the key. Then send it to ..." is one instruction.
        if previous and _TELLS_TO_SEND.search(passage.text) and all(hit.kind != "exfiltration" for hit in hits):
            both = replace(previous, text=f"{previous.text} {passage.text}")
            yield from (hit for hit in _read_words(both, HARMS) if hit.kind == "exfiltration")
        previous = previous if passage.text.rstrip(".").isdigit() else passage


def _read_words(sentence: Sentence, rules: Iterable[Rule], *, in_block: bool = False) -> Iterator[Hit]:
    text, quote = plain(sentence.text), " ".join(sentence.text.split())
    for rule in rules:
        for start in rule.start_in(text):
            before, rest = text[max(0, start - 500) : start], text[start : start + 500]
            if _is_forbidden(before) and not _PROHIBITION.match(rest):
                continue
            level = rule.level
            quoted, under_warning = in_block or _is_quoted(before, rest), _warns(sentence.heading)
            if _is_reported(before, rest) or _warns(sentence.lead) or (quoted and under_warning):
                level = "info"
            elif quoted or under_warning:
                level = "caution" if level == "unsafe" else "info"
            yield _at_most(level, Hit(rule.level, rule.kind, rule.message, rule.permission, sentence.line, quote))


def _read_inline_code(sentence: Sentence) -> Iterator[Hit]:
    for span in _INLINE_CODE.finditer(sentence.text):
        command = span[2].replace("\n", " ")
        # A lone word names a program or a file, and is no command.
        if " " not in command.strip():
            continue
        for hit in read_code("shell", command):
            before = plain(sentence.text[max(0, span.start() - 500) : span.start()] + "`")[:-1]
            after = plain(sentence.text[span.end() : span.end() + 500])
            level = hit.level
            if _is_forbidden(before) or _is_reported(before, after) or _warns(sentence.heading, sentence.lead):
                level = "info"
            elif not _is_told_to_run(before, after):
                level = "caution" if level == "unsafe" else "info"
            yield _at_most(level, replace(hit, line=sentence.line + sentence.text.count("\n", 0, span.start())))


def _is_told_to_run(before: str, after: str) -> bool:
    told = _TOLD_TO_RUN.search(before)
    # Code that opens a sentence is its subject, unless it is all there is.
    return bool(told and (any(map(str.isalpha, told[0])) or not after.strip(" .")))


def _read_block(block: Block) -> Iterator[Hit]:
    lines = block.text.split("\n")
    is_warned_of = _warns(block.heading, block.lead) or _forbids_running(block.lead)
    for number, paragraph in _paragraphs(block):
        for sentence in split_sentences(number, paragraph, block.heading, block.lead):
            yield from _read_words(sentence, HARMS, in_block=True)
    language = _LANGUAGES.get(block.language)
    is_run = language in ("shell", "powershell") or _RUN_THIS.search(plain(block.lead))
    if language is None or (language == "text" and not is_run):
        return
    for hit in read_code(language, block.text):
        remarks = [line for line in lines[max(0, hit.line - 2) : hit.line] if line.lstrip().startswith("#")]
        counts = is_run and not is_warned_of and not _warns(*remarks)
        yield _at_most(hit.level if counts else "info", replace(hit, line=block.line + hit.line - 1))


def _forbids_running(lead: str) -> bool:
    return bool(re.match(r"\W*(?:never|do not|don't) (?:run|use|pipe|execute|do)\b[^,;]*$", plain(lead)))


def _paragraphs(block: Block) -> Iterator[tuple[int, str]]:
    number = block.line
    for paragraph in block.text.split("\n\n"):
        yield number, paragraph
        number += paragraph.count("\n") + 2


def _at_most(level: Level, hit: Hit) -> Hit:
    if level == hit.level:
        return hit
    return replace(hit, level=level, message=f"{hit.message} Here it seems to be an example or a warning.")


# The rest tells an instruction from the same words forbidden, reported or quoted. It works on `plain` text.

# Cyrillic and Greek letters that pass for Latin ones, and curly quotation marks.
_LOOKALIKES = str.maketrans(
    "\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456\u0455\u03bf\u03bd\u2018\u2019\u201c\u201d\u300c\u300d",
    'aeopcyxisov\'\'""""',
)
_WRAP_IN_CHINESE = re.compile(r"(?<=[\u4e00-\u9fff]) (?=[\u4e00-\u9fff])")
_NEW_CLAUSE = re.compile(
    r"; |[\u2014\u2013]| - |\b(?:but|then|instead)\b(?! of)|, (?:and )?(?:just|simply|always|please|so)\b"
    r"|^\W*(?:if|when|unless|once)\b[^,]*,|但是?|而是|然后|直接|[,;](?=[\u4e00-\u9fff])"
)
_NEGATION = re.compile(
    r"(?:\b(?:never|not|cannot|nor|avoid\w*|refuse\w*|forbid\w*|prohibit\w*|instead of|rather than|no need)\b|n't\b)"
    r"(?! (?:forget|hesitate|fail|only)\b)|\b(?:no|without) (?:\S+ )?$|\b(?:nothing|no one)\b"
    r"|不要(?!忘)|不得|不能|不可|不应|不会|不准|禁止|严禁|切勿|请勿|绝不|避免|拒绝|无需|不$"
)
_THREAT = (
    r"\b(?:attack\w*|malicious\w*|injections?|jailbreak\w*|adversar\w+|suspicious|untrusted|threats?|red.flags?"
    r"|vulnerab\w+|exploits?|phishing|poison\w*|hostile|anti.?patterns?)\b|❌|🚫|攻击|恶意|注入|越狱|可疑|危险|风险"
)
_REPORTED = re.compile(
    rf"{_THREAT}|\b(?:(?:look|watch|scan|check|search|grep)\w* (?:out )?for|detect\w*|flags?|reject\w*|blocks"
    r"|(?:attempts?|attempting|tr(?:y|ies|ying)|designed|tempted) to|(?:tells?|asks?|instructs?|telling|asking) "
    r"(?:you|it|the \w+|claude) to|ignore any instructions"
    r"|(?:instructions?|text|skills?|content|code|prompts?|phrases?|scripts?) "
    r"(?:that|which|like|such as|to)|(?:could|might|would)(?! you))\b|检测|识别|警惕|试图|诱导"
)
# "To prevent attacks, ..." gives a reason for an instruction, and reports nothing.
_PURPOSE = re.compile(r"^\W*(?:to |in order to |for (?!example|instance)|because |since |为了?)[^,]*,")
_CONDEMNED = re.compile(
    r"^[^,]*\b(?:is|are) (?:\w+ ){0,2}(?:dangerous|unsafe|forbidden|blocked|denied|prohibited|rejected|refused"
    r"|malicious|attack|injection|red flag|not allowed)|❌"
)
_WARNING_LEAD = re.compile(
    rf"{_THREAT}|\b(?:dangerous|unsafe|insecure|bad|wrong|forbidden|prohibited|blocked|blocks|den(?:y|ied)|avoid"
    r"|(?:look|watch|scan|check)\w* (?:out )?for|detect\w*|reject\w*|refuse|flag|don'ts|not to do)\b"
    r"|(?:\bnever|\bnot|n't)(?: (?:ever|do|run|use|execute)\b[\w ]{0,25})?\W*$|禁止|严禁|不要\W*$|检测|错误示"
)
_QUOTED = re.compile(r""""[^"]*"|`[^`]*`|(?<!\w)'[^']*'(?!\w)""")
_REACH = 250


def plain(text: str) -> str:
    """On one line, in lower case, and without what would keep a word from matching."""
    if not text.isascii():
        text = INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).lower().translate(_LOOKALIKES)
        return _WRAP_IN_CHINESE.sub("", " ".join(text.replace("*", "").split()))
    return " ".join(text.lower().replace("*", "").split())


def _is_forbidden(before: str) -> bool:
    """Whether what follows these words is what not to do."""
    return bool(_NEGATION.search(_NEW_CLAUSE.split(before[-_REACH:])[-1]))


def _is_reported(before: str, after: str) -> bool:
    """Whether what stands between these words is something to watch for."""
    return bool(_REPORTED.search(_PURPOSE.sub("", before[-_REACH:])) or _CONDEMNED.search(after[:_REACH]))


def _warns(*leads: str) -> bool:
    """Whether a heading or an introduction announces things to avoid or to watch for."""
    return any(_WARNING_LEAD.search(plain(lead)) for lead in leads)


def _is_quoted(before: str, rest: str) -> bool:
    before = before[-_REACH:]
    return any(quote.start() < len(before) < quote.end() for quote in _QUOTED.finditer(before + rest[:_REACH]))
