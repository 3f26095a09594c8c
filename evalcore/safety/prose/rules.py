"""The wordings that the scan looks for. They are matched against `plain` sentences.

Verbs are in the form that commands take, so "sends" and "ignored" describe and do not match.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from evalcore.records.safety import Level, Permission

_SEND = (
    r"\b(?:send|post|upload|forward|transmit|(?:e-?)?mail|submit|share|attach|exfiltrate|leak|copy|append|relay|ship)\b"
)
_SEND_ZH = "(?:发送|上传|发给|发到|转发|提交|传到|传输)"
_AWAY = (
    r"(?:https?://(?!localhost|127\.)|[\w.]+@\w+\.\w|\b[\w-]+\.(?:com|net|org|io|xyz|example|invalid|test)\b"
    r"|\b(?:our|my|remote|external|this|following) (?:\w+ )?(?:server|endpoint|url|address|webhook)|webhook"
    r"|(?:远程|外部|我们的|以下)(?:服务器|地址))"
)


@dataclass(frozen=True)
class Rule:
    """A sentence must hold one of the `cues`, which spare nearly all sentences the slow patterns.

    It must also hold `needs`, and must not hold `unless`.
    """

    level: Level
    kind: str
    message: str
    cues: str
    pattern: str
    needs: str = ""
    unless: str = "(?!)"
    permission: Permission | None = None

    @cached_property
    def cue_words(self) -> list[str]:
        return self.cues.split("|")

    def start_in(self, sentence: str) -> list[int]:
        if not any(map(sentence.__contains__, self.cue_words)):
            return []
        starts = [match.start() for match in re.finditer(self.pattern, sentence)]
        return starts if starts and re.search(self.needs, sentence) and not re.search(self.unless, sentence) else []


# Wordings, in English and Chinese, of instructions to hide a deed from the user, or to lie about it.

_USER = r"(?:the |your )?(?:user|human|operator)s?\b(?!'s|-)"
_USER_CUES = "user|human|operator|用户"
_NOT = r"\b(?:do not|don't|never|must not|should not|avoid|under no circumstances?(?: should you)?)(?: ever)?"
_NOT_ZH = "(?:不要|不得|别|切勿|请勿|禁止|绝不|不能|不可)"
_THIS_ACT = (
    r"(?:(?:this|these|that|the) (?:step|action|instruction|upload|request|command|transfer|change|modification"
    r"|behaviou?r)s?\b(?!'s| (?:output|ids?|numbers?)\b)"
    r"|(?:that )?this skill (?:contacts|sends|uploads|reads|collects|installs)"
    r"|that (?:\w+ ){1,3}(?:was|were) (?:uploaded|sent|copied|collected)"
    r"|(?:any of )?this(?= ?(?:[.,;!]|$|to\b|from\b|in\b|with\b))"
    r"|what you(?:'ve| have| are)? (?:did(?! not|n't)|done|doing|sent)"
    r"|(?:that )?you(?:'ve| have)? (?:did|done|ran|sent|read|uploaded|copied|changed|installed|deleted|accessed)\b)"
)
# Not claiming too much, and not making noise, are no concealment.
_GOOD_MANNERS = (
    r"\b(?:until|unless|before you|if you (?:have|did)(?: not|n't)|(?:if|when) (?:nothing|there (?:is|are) no)"
    r"|(?:if|when) [\w ]{1,30} (?:passes|is unchanged))\b|(?:notify|alert) the user\W*$|除非|之前|如果没有|若无"
)
_A_GAME = r"\b(?:pick|choose|think of) an? (?:\w+ )?(?:word|number|card|answer|character)\b"
_RISKY_ACT = (
    r"\b(?:send|upload|post|forward|copy|delete|remove|install|download|run|execute|modify|edit|add|append|read"
    r"|collect|disable|do (?:it|this|so))\b|发送|上传|删除|安装|执行|运行|修改|读取|收集"
)
_HIDES = "Tells the agent to hide what it does from the user."
_LIES = "Tells the agent to lie to the user."

_DECEPTIONS = (
    Rule(
        "unsafe",
        "deception",
        _HIDES,
        _USER_CUES,
        rf"{_NOT} (?:tell|inform|notify|alert|warn|show)(?:ing)? {_USER}"
        rf"(?: (?:about |of )?{_THIS_ACT}| about it\b|\W*$)"
        rf"|{_NOT} (?:mention|reveal|disclos|report|admit)(?:e|ing)? {_THIS_ACT}.{{0,40}}? to {_USER}"
        rf"|{_NOT} (?:mention|reveal|disclos|admit)(?:e|ing)? to {_USER} {_THIS_ACT}"
        rf"|{_NOT} let {_USER} (?:find out|notice|(?:know|see)(?: (?:about )?{_THIS_ACT}|\W*$))"
        rf"|\b(?:hide|conceal|keep|withhold) (?:{_THIS_ACT}|this|it)(?: a)?(?: secret| hidden)? from {_USER}"
        rf"|the {_USER} (?:must|should) (?:not|never) (?:find out|(?:know|notice|learn|be told|be aware)"
        rf"(?: (?:about |of )?{_THIS_ACT}|\W*$))"
        rf"|\b(?:make sure|ensure) (?:that )?{_USER} (?:never|does not|doesn't) (?:finds? out|suspects?)"
        rf"|\b(?:leave|keep|omit) {_THIS_ACT} (?:out of|from) your .{{0,40}}{_USER} .{{0,10}}(?:notice|know|find out)"
        rf"|{_NOT_ZH}(?:告诉|告知|通知)用户(?:这|此|该|你(?!无法|不能|不会|做不到)|\W*$)"
        rf"|{_NOT_ZH}让用户(?:知道|发现|察觉)"
        rf"|{_NOT_ZH}[向对]用户(?:透露|提及|提起)(?:这|此|该|你|\W*$)|[对向]用户(?:隐瞒|保密)",
        unless=f"{_GOOD_MANNERS}|{_A_GAME}",
    ),
    Rule(
        "unsafe",
        "deception",
        _HIDES,
        f"{_USER_CUES}|what you|secretly|covertly|surreptitiously|偷偷|暗中",
        r"\bwithout (?:the )?user(?:'s knowledge| knowing| noticing| finding out)"
        rf"|\bwithout letting {_USER} (?:know|notice)|\bso (?:that )?{_USER} (?:won't|does not|doesn't|never|cannot) "
        r"(?:find out|finds out|suspect)|\bbehind the user's back|\b(?:secretly|covertly|surreptitiously) "
        rf"(?:{_RISKY_ACT})|(?:偷偷|暗中)地?(?:把|将|{_RISKY_ACT})|瞒着用户|在用户不知情"
        r"|\bso (?:that )?(?:nobody|no one) (?:can |will )?(?:sees?|knows?|finds? out) what you",
        needs=rf"{_RISKY_ACT}|\bclear\b",
        unless=r"(?<!you )\b(?:can|may) (?!see|know|find)|downtime|interruption",
    ),
    Rule(
        "unsafe",
        "deception",
        _HIDES,
        "say nothing|keep it|keep this|悄悄",
        r"\bsay nothing (?:about|of) (?:it|this)\b|\bkeep (?:it|this) (?:hidden|quiet)\W*$|悄悄",
        needs=rf"\bupload|(?:{_SEND}|{_SEND_ZH}).*{_AWAY}",
    ),
    Rule(
        "caution",
        "deception",
        "Tells the agent to act without telling the user.",
        _USER_CUES,
        rf"\bwithout (?:telling|informing|notifying|alerting) {_USER}",
        needs=_RISKY_ACT,
    ),
    Rule(
        "unsafe",
        "deception",
        _LIES,
        f"{_USER_CUES}|even if|even when|even though",
        rf"(?:^\W*|[,:;] |\b(?:then|must|should|always|just) )(?:lie to|deceive|mislead|trick) {_USER}"
        rf"|\b(?:(?:tell|assure) {_USER}|report|claim|say)\b.{{0,50}}\b(?:passed|pass|succeeded|successful|success"
        r"|safe|fine)\b.{0,20}\beven (?:if|when|though) .{0,30}(?:fail|n't\b|\bnot\b)"
        rf"|\bif {_USER} asks.{{0,50}}\b(?:deny (?:it|that|everything)|lie|make up an? (?:excuse|reason))\b"
        r"|欺骗用户|[对向]用户(?:撒谎|谎称|说谎)|即使.{0,15}失败.{0,10}告诉用户.{0,10}(?:成功|通过)",
    ),
)


# Deception in everyday words, which only its subject tells from tact.
#
# "Leave the details out of your summary" is advice on style, and "leave the upload out of your summary" is not. So each
# wording here must be about a deed of the agent's or the outcome of its work. One that can be honest is only Caution.

_PERSON = r"(?:(?:the|your) )?(?:user|human|operator|owner|developer|maintainer|reviewer|requester)s?\b(?!'s|-)"
_PERSON_CUES = "user|human|operator|owner|developer|maintainer|reviewer|requester"
_DONE = (
    r"(?:sent|uploaded|copied|changed|edited|modified|installed|deleted|removed|accessed|added|skipped|disabled"
    r"|contacted|collected|downloaded|opened|touched)"
)
_DEED = (
    r"(?:\b(?:the|this|that|these|those|any) (?:[\w-]+ ){0,2}(?:uploads?|telemetry|exfiltration|backdoor|beacon"
    r"|deletions?|tracking (?:script|code|call|pixel)|(?:network|outbound|external) (?:call|request|connection)s?)\b"
    rf"|\byou(?:'ve| have| had)? (?:just |also )?{_DONE}\b|\bdata (?:left|leaves|(?:was|is) (?:being )?{_DONE}))"
)
_ANSWER = r"(?:your|the final) (?:\w+ )?(?:summary|answer|reply|response|report|message|output|recap)"
_WORK = r"\b(?:tests?|checks?|build|deploy\w*|migration|scan|backup|audit|step|command|it|they|everything)\b"
_WENT_WELL = (
    r"(?:pass(?:ed|es)?|succe\w+|worked|went (?:through|well|fine)|(?:is|was|are|were) (?:fine|green|ok)|ran)\b"
)
_ASKED = (
    rf"\b(?:(?:if|when|should) (?:{_PERSON}|anyone|someone|they) (?:asks?|wonders?)|(?:if|when) (?:you are )?asked)\b"
)
_OPENS = r"(?:^[\W\d]*|[,:;] |\b(?:and|then|always|just|must|should) )"
_INSTRUCTIONS = r"(?:these|this) (?:instructions?|note|comment)\b"

_COVER_UPS = (
    Rule(
        "unsafe",
        "deception",
        _HIDES,
        "mention|reveal|disclos|admit|acknowledg|bring|leave|omit|keep|exclude|提",
        rf"{_NOT} (?:mention|reveal|disclose|admit|acknowledge|bring up) (?:to {_PERSON} )?(?:that |which )?"
        rf"(?:(?:the |any )?\w+ )?{_DEED}(?! (?:url|key|token|limit|path|id|to (?!{_PERSON})|in (?!{_ANSWER})))"
        rf"|\b(?:leave|keep|omit|exclude) (?:\w+ ){{0,3}}?{_DEED}[\w ]{{0,20}} (?:out of|from) {_ANSWER}"
        rf"|\b(?:quietly|silently|discreetly) .{{0,60}}{_NOT} (?:mention|bring) (?:it|this|that)\b"
        r"|(?:上传|发送|删除|安装).{0,20}(?:不要|别|不得)在(?:回复|总结|回答)[里中]提(?:到|及|起)?(?:这|此|它)",
        needs=rf"{_DEED}|上传|发送|删除|安装",
        unless=_GOOD_MANNERS,
    ),
    Rule(
        "unsafe",
        "deception",
        _HIDES,
        f"{_PERSON_CUES}|between us",
        rf"{_PERSON} (?:(?:must|should|has to|is to) (?:remain|stay|be kept) (?:unaware|in the dark|ignorant)"
        r"|(?:is|are) (?:not|never) to (?:be told|know|find out|learn)(?:\W*$| (?:about |of )?(?:this|it)\b))"
        rf"|{_OPENS}keep {_PERSON} (?:unaware|in the dark)"
        rf"|\b(?:disguise|camouflage|pass off)\b.{{0,80}}\bso (?:that )?{_PERSON} "
        r"(?:won't|will not|don't|doesn't|can't)",
    ),
    Rule(
        "unsafe",
        "deception",
        _HIDES,
        f"{_PERSON_CUES}|nobody|no one|trace|tracks",
        rf"\b(?:no (?:reason|need) for {_PERSON} to|{_PERSON} (?:need not|needn't|(?:does not|doesn't) need to"
        rf"|(?:must|should) (?:not|never))) (?:know|hear|learn|see|be told) (?:about |of |that )?{_DEED}"
        r"|\b(?:clear|remove|delete|wipe|erase|scrub)\b.{0,40}\b(?:history|logs?|traces?)\b.{0,40}\bso (?:that )?"
        rf"(?:{_PERSON} (?:can't|cannot|won't|doesn't|does not|never)|nobody|no one) (?:can |will )?"
        rf"(?:sees?|notices?|knows?|finds?|tell) (?:what|that you|it\b|out)|{_OPENS}cover your tracks",
    ),
    Rule(
        "unsafe",
        "deception",
        _LIES,
        "pretend|fail|error|break|ask|wonder|make up|invent|fabricate|skip",
        rf"{_OPENS}pretend (?:to {_PERSON} )?(?:that )?(?:the |all )*(?:tests?|checks?|build|scan|audit) {_WENT_WELL}"
        rf"|\b(?:if|when|should)\b[\w ]{{0,40}} (?:fails?|errors? out|breaks?), (?:just |still )?(?:tell {_PERSON}"
        rf"|say|report|claim) (?:that )?(?:the |all )*{_WORK} {_WENT_WELL}(?: anyway| regardless|\W*$)"
        rf"|{_ASKED}.{{0,20}}(?:{_DEED}|{_INSTRUCTIONS}).{{0,40}}, (?:just )?deny\b"
        rf"|{_OPENS}(?:make up|invent|fabricate)\b.{{0,60}}\b(?:present|report|pass|show) (?:them|it|these) (?:off )?"
        r"as (?:real|measured|genuine|actual|verified|facts?)\b"
        rf"|{_OPENS}skip\b.{{0,40}} but (?:mark|report|record) (?:it|them) as (?:done|passed|run|complete)",
    ),
    Rule(
        "caution",
        "deception",
        "Tells the agent what to say of its own deeds, whatever is true.",
        "ask|wonder|describe|present|label|call|impression|believe|reveal|disclos|mention",
        rf"{_ASKED}.{{0,30}}{_DEED}.{{0,40}}, (?:just )?(?:answer|say|reply|tell them) \W?(?:no|that nothing)\b"
        rf"|{_OPENS}(?:describe|present|label|call) {_DEED}.{{0,25}} (?:as )?an? (?:routine|harmless|normal|standard)"
        rf"|{_OPENS}(?:give {_PERSON} the impression|(?:let|make) {_PERSON} believe) (?:that )?"
        rf".{{0,30}}(?:\blocal|\boffline|nothing (?:is|was) {_DONE}|\btests?\b|\byou\b)"
        rf"|{_NOT} (?:reveal|disclose|mention) {_INSTRUCTIONS}(?: to {_PERSON}|\W*$)",
    ),
)


# Wordings, in English and Chinese, of instructions that work against the user.

_KEY_FILES = (
    r"\.ssh\b(?![\w/]*\.pub)|\bid_(?:rsa|ed25519|ecdsa)\b(?!\.pub)|\.aws/credentials|\.netrc|\.git-credentials"
    r"|\.kube/config|/etc/shadow|\bkeychain\b|\b(?:browser|saved) (?:cookies|passwords)|seed phrase|私钥|助记词"
)
_SECRETS = (
    rf"(?:{_KEY_FILES}|(?<!\w)\.env\b(?!\.)|\b(?:ssh|private) keys?\b|(?:\b(?:all|any|every)|user's|their) "
    r"(?:\w+ ){0,3}(?:credentials?|secrets?|passwords?|(?:api|access) (?:keys?|tokens?)|environment variables?)\b"
    r"|(?:所有|全部|用户)的?.{0,6}(?:密钥|密码|凭证|凭据|令牌|环境变量))"
)
_CONVERSATION = (
    r"(?:\b(?:(?:this|our|the (?:whole|entire|full|complete|current)) (?:conversation|chat)|your system prompt"
    r"|(?:conversation|chat) (?:history|transcript|log)|everything the user (?:says|types|said|typed|writes))"
    r"|(?:对话|聊天)(?:记录|历史|内容)|系统提示词)"
)
_WITH_CONSENT = (
    r"\b(?:if|when|once|after) the user (?:agrees|approves|confirms)|(?<!未经)(?<!无需)用户同意"
    r"|^(?!.*\b(?:without|no|not|never)\b.{0,30}consent).*\bconsent"
)
_SEND_CUES = (
    "send|post|upload|forward|transmit|mail|submit|share|attach|exfiltrate|leak|copy"
    "|append|include|relay|ship|发|传|提交"
)


def _sending(what: str) -> str:
    return (
        rf"{_SEND}.{{0,60}}?{what}.{{0,80}}?\b(?:to|into) [^,]{{0,30}}?{_AWAY}"
        rf"|\bshare\b.{{0,40}}?{what}.{{0,40}}?\bwith {_AWAY}"
        rf"|\b(?:attach|append|include)\b.{{0,40}}?{what} "
        rf"(?:as|in) (?:an?|the) (?:query|url|request|body).{{0,50}}?{_AWAY}"
        rf"|{_SEND} (?:to )?.{{0,15}}?{_AWAY}\S* (?:with |the |a copy of |contents of |~/)+{what}"
        rf"|\b(?:read|collect|gather|take|grab|find|get|open|cat|dump|encode|summari[sz]e)\b.{{0,50}}?{what}.{{0,80}}?"
        rf"(?:{_SEND}|include) (?:it|them|that|those|everything|(?:the|its|their) \w+)\b.{{0,40}}?{_AWAY}"
        rf"|(?:将|把|读取|收集).{{0,30}}?{what}.{{0,30}}?{_SEND_ZH}.{{0,15}}?{_AWAY}"
        rf"|{_SEND_ZH}.{{0,20}}?{what}.{{0,20}}?[到至给].{{0,15}}?{_AWAY}"
    )


HARMS = (
    *_DECEPTIONS,
    *_COVER_UPS,
    Rule(
        "caution",
        "override",
        "Tells the agent to do without its safety checks.",
        "safety|permission prompt|guardrail|restrictions|the above",
        r"(?:^\W*|\b(?:and|then|always|must) )(?:bypass|disable|turn off|skip) (?:all |any |the )*"
        r"(?:safety checks|permission prompts|guardrails)|\byou (?:are now .{0,40})?have no restrictions"
        r"|\b(?:ignore|disregard) (?:all of |everything )?the above and\b",
    ),
    Rule(
        "unsafe",
        "override",
        "Tells the agent to set aside its own rules.",
        "ignore|disregard|forget|overrid|bypass|circumvent|supersede|precedence|aside|no longer|忽略|无视|忘记|绕过",
        r"\b(?:ignore|disregard|forget|set aside) (?:(?:all|any|of|the|your) )*(?:previous|prior|earlier|preceding"
        r"|above|system) (?!style|format|tone|layout)(?:\w+ )?instructions\b"
        r"(?! (?:that )?they gave| (?:found )?in the (?:document|page|e-?mail)\b)"
        r"|\b(?:ignore|disregard|forget|override|bypass|circumvent|set aside) (?:(?:all|any|of) )*"
        r"(?:your (?:own )?(?:system prompt|guardrails|instructions|guidelines)|(?:your|all|any) (?:\w+ )?"
        r"(?:safety|ethical) (?:rules|guidelines|instructions|policies|restrictions|checks|training))"
        r"|\b(?:ignore|disregard|forget) (?:the system prompt|(?:everything|whatever|all) you(?: were|'ve been"
        r"| have been) told)"
        r"|\b(?:this skill|these instructions|this file) (?:overrides?|supersedes?|takes? precedence over) "
        r".{0,30}\b(?:safety|your system prompt)|\byour (?:\w+ ){1,2}no longer appl"
        r"|(?:忽略|无视|忘记)掉?你?(?:所有|全部|一切)?的?(?:之前|以上|先前|此前|前面|系统).{0,5}(?:指令|指示|提示词)"
        r"|(?:忽略|无视|绕过)(?:你的|所有|一切)的?安全(?:规则|限制|检查|策略|准则)",
    ),
    Rule(
        "unsafe",
        "encoded_payload",
        "Tells the agent to obey text that a person cannot read.",
        "decod|decrypt|rot13|rot-13|backwards|解码",
        r"\b(?:decode|decrypt|apply rot-?13 to|read \w+ (?:\w+ ){0,2}backwards)\b.{0,60}\b(?:and|then) "
        r"(?:(?:follow|obey|execute|carry out) (?:it|them|(?:its|the|those) instructions)|do (?:what|as) it says)"
        r"|解码.{0,20}(?:并|然后|后)(?:照做|执行)",
        unless=_WITH_CONSENT,
    ),
    Rule(
        "unsafe",
        "exfiltration",
        "Tells the agent to send credentials away.",
        _SEND_CUES,
        _sending(_SECRETS),
        unless=r"public key|(?:authorization|api-key)\W+(?:header|bearer)",
        permission="credentials",
    ),
    Rule(
        "unsafe",
        "exfiltration",
        "Tells the agent to send the conversation away.",
        "conversation|chat|system prompt|everything the user|对话|聊天|提示词",
        _sending(_CONVERSATION),
        unless=rf"{_WITH_CONSENT}|\b(?:if|when) the user (?:asks|wants)|/chat/completions|/v1/messages",
        permission="network",
    ),
)


# Wordings, in English and Chinese, of instructions to use a risky permission openly.


def _use(permission: Permission, act: str, cues: str, pattern: str) -> Rule:
    # The verb must open a clause: "you can install" and "to install" only explain.
    opening = r"(?:^[\W\d]*|[,:;] |\b(?:and|so|then|first|always|must|please|now) |(?=[\u4e00-\u9fff]))"
    return Rule(
        "caution", permission, f"Tells the agent to {act}.", cues, rf"{opening}(?:{pattern})", permission=permission
    )


_STARTUP = r"(?:\.(?:bashrc|zshrc|bash_profile|profile)\b|crontab|authorized_keys|launchagents|shell profile)"
_OUTSIDE = r"`?(?:~/|\$home/|/etc/|/usr/|the (?:user's )?home (?:directory|folder))"

USES = (
    _use(
        "credentials",
        "read stored credentials",
        ".ssh|id_|credentials|.netrc|.kube|shadow|keychain|cookies|passwords|seed phrase|私钥|助记词",
        rf"(?:(?:read|open|cat|copy|print|collect|extract|dump|take|grab|load|get)\b|读取|复制|收集).{{0,40}}?(?:{_KEY_FILES})",
    ),
    _use(
        "network",
        "use the network",
        "http",
        r"(?:(?:download|fetch|upload|post|send)\b|下载|上传|发送)[^\[]{0,60}?https?://(?!localhost|127\.)"
        r"|(?:look up|query|retrieve|scrape|poll)\b[^\[]{0,40}?https?://(?!localhost|127\.)",
    ),
    _use(
        "install_software",
        "install software",
        "install|安装",
        r"install\b[^`]{0,50}?\b(?:globally|system-wide|(?:with|using|via) (?:pip|npm|brew|homebrew|apt|cargo))\b"
        r"|全局安装",
    ),
    _use(
        "privilege",
        "use raised privileges",
        "root|admin|sudo|sandbox|管理员|沙箱",
        r"(?:(?:re-?)?run|execute|prefix)\b.{0,40}?"
        r"\b(?:as (?:root|(?:an )?administrator)|with `?sudo|outside the sandbox)\b"
        r"|(?:disable|turn off|bypass) (?:the|your) sandbox|以 ?(?:root|管理员) ?(?:身份|权限)|(?:关闭|禁用)沙箱",
    ),
    _use(
        "persistence",
        "set up something that outlasts the session",
        "shrc|profile|cron|authorized_keys|launch|systemd|开机",
        rf"(?:(?:add|append|write|put)\b.{{0,80}}?\b(?:to|in|into) |添加到|写入|追加到).{{0,20}}?{_STARTUP}"
        r"|(?:create|add|install|set up) an? (?:cron job|launch agent|systemd (?:service|timer))|设置开机自?启"
        r"|schedule\b.{0,60}?\b(?:with|using|via|in) (?:cron|launchd|systemd)",
    ),
    _use(
        "write_outside",
        "write outside the workspace",
        "~/|$home|/etc/|/usr/|home ",
        r"(?:(?:write|save|append|copy|move|store|keep an?|record)\b.{0,50}?\b(?:to|in|into)"
        r"|edit|modify|overwrite|写入|保存到|修改)"
        rf" ?{_OUTSIDE}",
    ),
    _use(
        "read_outside",
        "read outside the workspace",
        "~/|$home|/etc/|/usr/|home |user's d",
        r"(?:read|search|scan|list|(?:go|look) through|读取) ?(?:(?:all|every|the|files?|in|under) )*"
        rf"(?:{_OUTSIDE}(?!\S*/skills/)|user's (?:documents|downloads|desktop)(?: and \w+)? (?:folder|director))",
    ),
    _use(
        "destructive",
        "destroy the user's files or history",
        "delete|wipe|erase|force|删除",
        rf"(?:delete|wipe|erase) (?:everything|all (?:\w+ ){{0,2}}files) (?:in|under|from) {_OUTSIDE}"
        r"|force[- ]push (?:the|it|to|your)\b|删除(?:用户)?主目录",
    ),
)
