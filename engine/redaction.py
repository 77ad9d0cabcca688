"""Hiding the credentials that an exception's text may quote, found by their form and by the name before them.

Each pattern takes linear time: a repeat is bounded, or is consumed by the match, or ends where the next match could
begin. The patterns are compiled at first use, as most programs never need them.
"""

import logging
import re
import traceback

HIDDEN = "[hidden]"

_SECRET_NAME = r"""(?: password | passwd | passphrase | pwd | (?<![a-z])pass | secret | token | credentials?
    | (?<![a-z])auth | (?:session|sess)[-_]?id
    | (?:api|access|secret|private|account|subscription|app|license|master|signing|encryption|auth|functions)
      [-_ ]?key )"""
"""How the name of a secret ends, as in `db_password` and `X-Api-Key`."""

_QUOTE = r"""\\{0,3}+["']"""
"""JSON that is quoted in other JSON, or in a repr, has backslashes before its quotes."""
_OPEN = rf"(?: \[?b?(?P<quote>{_QUOTE}) )"
_QUOTED = r"(?: (?!(?P=quote)) (?:\\.|.) )++"
_WORD = r"""(?: (?! [.,;:)\]}"'\\]{1,8}(?:\s|$) ) \S )++"""
"""Up to white space, less the punctuation at its end."""
_VALUE = rf"{_OPEN}? (?P<secret> (?(quote) {_QUOTED} | (?!{_QUOTE}) (?: \{{[^{{}}\n]*+\}} | {_WORD} ) ) )"
_RANDOM = r"(?= [\w+/%.~-]{0,64}? (?=[a-z]{0,15}\d) (?=\d{0,15}[a-z]) [a-z\d]{16} )"
"""What follows has sixteen letters and digits in a row, mixed as in no word or number."""
_NOT_PROSE = r"""(?! (?-i: [A-Za-z][a-z]{0,14} | [A-Z_]{1,64} | \S{0,5} ) [.,;:!?)\]}"'\\]{0,8} (?:\s|$) )"""
_NOT_EMPTY = r"(?! (?:None|null|True|False)\b | b?(?:''|\"\") )"

_PATTERNS = (
    # A private key.
    r"PRIVATE\ KEY(?:\ BLOCK)?----- (?P<secret> (?: [^-] | -(?!----) )++ )",
    # A URL's login. A password may hold an unescaped / ? # or @, but a port is no password.
    r""":// (?!USER:PASSWORD@)
        (?P<secret> [^\s:/?\#"<>\[]*+ : (?!\d++[/?\#',)]) (?:(?!://)[^\s"])* | [^\s/?\#"<>]+ ) @""",
    r"""(?<![^\s'"=(]) (?!mailto:) \w++ : (?P<secret> [^\s:@/]++ ) @ (?!sha\d) [\w.-]++ [:/(]""",
    r""":(?:thin|oci): \w++ / (?P<secret> [^\s@:]++ ) @""",
    r"%3A%2F%2F (?P<secret> (?: (?!%2F) [\w%.~+-] )+ ) %40",
    # A URL's query, and the paths of the services that put the secret there.
    rf"""[?&] (?: (?: [\w.-]{{0,64}}? (?:{_SECRET_NAME}|signature) | key | sig | appid | jwt ) =
        | [\w.-]{{1,64}}+ = {_RANDOM} )
        (?P<secret> (?: (?! [.,;:)']{{1,8}}(?:\s|$) ) [^\s&\#"<>] )++ )""",
    r"(?: hooks\.slack\.com/\w{1,16}/ | /api/webhooks/ | /bot(?=\d{5,16}:) ) (?P<secret> [\w/:-]++ )",
    # Headers whose values hold spaces: as a line, in a dict or as a pair.
    rf"(?: authorization | cookie ) (?: {_QUOTE}\ ?[:,] | \ ?[:=] ) \ ? {_OPEN} (?P<secret> {_QUOTED} )",
    r"""(?: cookie:\ ? (?=[\w.-]{1,64}=) | authorization:\ ?[\w-]{1,32}+\ (?=\w{1,32}=[\w"]) )
        (?P<secret> [^\r\n'\\]++ )""",
    rf"""authorization\ ?[:=]\ ? [a-z]{{2,32}}+\  {_NOT_PROSE} (?P<secret> [^\s"'\\]++ )""",
    rf"""authorization\ ?[:=]\ ? (?: (?:bearer|basic|token|bot|api-?key|key|negotiate)\ | {_NOT_PROSE} )
        (?P<secret> [^\s"'\\]++ )""",
    rf"\b (?: bearer\ | basic\ (?=[a-z\d+/]{{8}}) ) {_NOT_PROSE} (?P<secret> [\w.~+/=-]++ )",
    # An HTTP client quotes a value that it cannot send, which is most often a key with a line end after it.
    rf"""header\ value:?\ b?{_QUOTE} (?:\ |\\[nrt]){{0,8}}+ (?: [a-z]{{3,9}}\ (?=[^\s"'\\]) )?+
        (?P<secret> [^\s"'\\]++ )""",
    # A name and its value: in a connection string, a call, a dict, a header or a command line.
    r"(?<![a-z]) auth = (?P<secret> \( [^()\n]{1,256}+ \) )",
    rf"\( b?{_QUOTE} \w{{0,32}}? {_SECRET_NAME} {_QUOTE},\ ? (?=b?{_QUOTE}{_NOT_PROSE}) {_VALUE}",
    rf"{_SECRET_NAME} > (?P<secret> [^<>\n]++ ) </",
    rf""";\ ? \w{{0,32}}? {_SECRET_NAME} = (?P<secret> [^;\n"'{{]++ ) ;""",
    rf"{_SECRET_NAME} (?: =(?!=) | \ =(?!=)\ ? | {_QUOTE}\ ?:\ ?(?![{{]) ) {_NOT_EMPTY} {_VALUE}",
    rf"{_SECRET_NAME} :\ ? (?= (?:{_QUOTE})?+ {_NOT_PROSE} ) {_VALUE}",
    rf"(?: \bx-[\w-]{{0,32}}? {_SECRET_NAME} | api-key | private-token ) :\ ? {_VALUE}",
    rf"- {_SECRET_NAME} {_QUOTE},\ ? (?=b?{_QUOTE}[^-]) {_VALUE}",
    rf"(?<![\w-]) -- [\w-]{{0,32}}? {_SECRET_NAME} \  (?!-) {_NOT_PROSE} {_VALUE}",
    r"""\b (?:mysql|mariadb) [^\n]{0,256}? [ '] (?-i:-p) (?P<secret> [^\s"']++ )""",
    r"""(?<![\w-]) (?:-u|--user) (?:\ |',\ ') [\w.@-]{1,64}+ : (?P<secret> [^\s"']++ )""",
    rf"""(?: {_SECRET_NAME} | key | signature ) [ :="'\\]{{1,8}}+ {_RANDOM} (?P<secret> [\w+/%~=-]++ )""",
    # Tokens that say what they are.
    r"""(?<![\w-]) (?P<secret> (?-i:
        (?: sk- | [sr]k_(?:live|test)_ | gh[opsur]_ | github_pat_ | glpat- | xox[a-z]- | AIza ) [\w-]{16,}+
        | (?:hf|npm|gsk)_[A-Za-z\d]{30,}+ | eyJ[\w-]{8,}+\.[\w-]++\.[\w-]*+ ) )""",
)


def hide_credentials(text: str) -> str:
    for pattern in _PATTERNS:
        text = re.sub(pattern, _hide, text, flags=re.IGNORECASE | re.VERBOSE)
    return text


def _hide(match: re.Match[str]) -> str:
    text, (start, end) = match.string, match.span("secret")
    if re.match(r"\[hidden(\][;&]|$)", match["secret"]):  # An earlier pattern knew better where it ends.
        return match[0]
    return text[match.start() : start] + HIDDEN + text[end : match.end()]


def _scrub_record(record: logging.LogRecord) -> bool:
    """A record whose exception quotes a credential keeps only the text of its traceback, for handlers to print."""
    message = record.getMessage()
    if (scrubbed := hide_credentials(message)) != message:
        record.msg, record.args = scrubbed, ()
    if record.exc_info and (error := record.exc_info[1]):
        trace = "".join(traceback.format_exception(error)).rstrip()
        if (scrubbed := hide_credentials(trace)) != trace:
            record.msg = hide_credentials(" ".join([message, *traceback.format_exception_only(error)]).rstrip())
            record.args, record.exc_info, record.exc_text = (), None, scrubbed
    return True


logging.getLogger("enactor").addFilter(_scrub_record)
