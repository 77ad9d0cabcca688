"""Thinking and tool calls that a server left in a reply's text, because it did not parse the model's markup.

Neither is an answer. A call in text never runs, since nothing proves that the model was not quoting it. It becomes a
call with a `problem`, so the model is told, and can make it again.
"""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from enactor.drivers.models.call_ids import portable_id
from enactor.drivers.models.http.fields import Json, as_object, parse_json
from enactor.drivers.models.model import ModelError, Request
from enactor.drivers.models.replies import empty_reply
from enactor.nets.agent.messages import Call, Message, Part, Reasoning, Text

MAX_CALLS_IN_TEXT = 3
"""How many such replies in a row are sent back. The next one is an error."""

IN_TEXT = (
    "It was written as text. Make it again as a real tool call. "
    "If you only meant to show it, put it in a code block and explain it below that."
)

_THINK = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
_THINKING = re.compile(
    rf"\s*[<\[◁]{_THINK}[>\]▷](.*?)(?:[<\[◁]/{_THINK}[>\]▷]|\Z)"
    rf"|\s*<{_THINK} ?/>"
    r"|\s*<\|channel>thought(.*?)(?:<channel\|>|\Z)"  # Gemma
    # Some chat templates write the opening tag into the prompt.
    r"|((?:(?!<think>|```).)*?)(?:^</think>$|(?<=[\w.!?])</think>)",
    re.I | re.S | re.M,
)
_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.S)
_CALL_TOKEN = re.compile(
    # Qwen, Hermes, GLM, Granite, Nemotron, Kimi, DeepSeek, Gemma, Llama and Cohere, then Mistral, LM Studio and Phi.
    r"(?:<[|\uff5c]?(?:\w+:|start_)?(?:(?:tool|function)[_▁]?(?:calls?|use)(?:[_▁](?:section_)?(?:begin|start))?"
    r"|python_tag|START_ACTION)[|\uff5c]?>|\[TOOL_(?:CALLS?|REQUEST)\]|functools(?=\[))"
    r"\s*(?:[{\[<]|\Z|[\w.:-]+\s*[{\[(<])"
    r"|<function=[\w.-]+|<[\w|\uff5c:]{0,12}(?:invoke|function) name="
    r"|(?:<\|channel\|>\w+ )?to=functions\.[\w-]+",  # gpt-oss
    re.I,
)
_LEAD_IN = r"(?:\[\s*|print\()?(?i:(?:tool[ _])?call(?:ing)?(?: tool)?:? ?)?"
_NAME_KEY = r"""["'](?:name|tool|tool_name|function|function_name|action|recipient_name)["']\s*:\s*"""
_ARGUMENTS_KEY = re.compile(r"""["'](?:arguments|parameters|args|params|(?:action_|tool_)?input)["']\s*:""")
_SHOWS_EXAMPLE = re.compile(r"\b(example|e\.g|for instance|such as|like this|looks? like|would|you can|was)\b", re.I)


def without_markup(reply: Message, request: Request) -> Message:
    """The reply, with leading thinking as reasoning, and a call in its text as a call that cannot run.

    Raises ModelError if it was only thinking, or if the model keeps writing its calls as text.
    """
    if reply.calls:
        return reply
    thoughts, answer = [], reply.text
    while thinking := _THINKING.match(answer):
        thoughts.append("".join(thinking.groups("")).strip())
        answer = answer[thinking.end() :].lstrip()
    if thoughts:
        if not answer:
            error = empty_reply(cut_off=reply.partial)
            error.reply = reply
            raise error
        reply = reply.model_copy(update={"parts": tuple(_parts(reply, "\n".join(thoughts), answer))})
    if reply.partial or not request.tools or not (name := _tool_called_in(reply.text.strip(), request)):
        return reply
    recent = [call.problem for message in request.dialog[-2 * MAX_CALLS_IN_TEXT :] for call in message.calls]
    if recent.count(IN_TEXT) == MAX_CALLS_IN_TEXT:
        raise ModelError(
            "broken",
            f"{reply.model or 'The model'} keeps writing its call of {name} as text, so the call has not run. "
            "Turn on its server's tool-call parser (vLLM: --enable-auto-tool-choice and --tool-call-parser; "
            "llama.cpp: --jinja), or use a model that supports tools.",
            reply=reply,
        )
    call = Call(id=portable_id(len(request.dialog), "text"), name=name, arguments={}, problem=IN_TEXT)
    return reply.model_copy(update={"parts": (*reply.parts, call)})


def _parts(reply: Message, thinking: str, answer: str) -> Iterator[Part]:
    yield from (part for part in reply.parts if not isinstance(part, Text))
    if thinking.strip():
        yield Reasoning(text=thinking.strip())
    yield Text(text=answer)


def _tool_called_in(text: str, request: Request) -> str | None:
    """The name of the tool that the text tries to call, if it does."""
    offered = [tool.name for tool in request.tools]
    wrong = [] if request.output_schema else _wrong_names(text, offered)  # A typed answer is validated anyway.
    names = "(" + "|".join(map(re.escape, offered + wrong)) + r")(?![\w-])"
    if (value := parse_json(text)) is not None:
        answer_fields = as_object((request.output_schema or {}).get("properties"))
        is_typed_answer = isinstance(value, dict) and value.keys() <= answer_fields.keys()
        return None if is_typed_answer else _plain_call(text, names) or _loose_call(as_object(value), request)
    prose = _CODE.sub("`", text)
    if markup := _marked_call(prose):
        found = re.search(rf"(?<![\w-]){names}", markup)
        return found[1] if found else "unnamed"
    if step := re.search(rf"^Action: *{names}\s+Action Input:", prose, re.M):
        return step[1]
    if name := _plain_call(text, names):
        return name
    introduction, ending = _last_block(text)
    if _SHOWS_EXAMPLE.search(introduction.rstrip().rpartition("\n")[2]):
        return None
    if _CALL_TOKEN.match(ending):
        return _tool_called_in(ending, request)
    return _plain_call(ending, names)


def _wrong_names(text: str, offered: list[str]) -> list[str]:
    """A misspelt name in a JSON call, or any name if the text is nothing but such a call."""
    if not re.search(rf"""{_ARGUMENTS_KEY.pattern}\s*["']?\{{""", text):
        return []
    found = re.findall(rf"""{_NAME_KEY}["'](?:functions\.)?([\w.-]{{1,64}})["']""", text)[:1]
    value = parse_json(re.sub(r"\A```\w*|```\Z", "", text))
    keys = as_object(value[0] if isinstance(value, list) and value else value).keys() - {"type", "id"}
    if keys in ({"name", "arguments"}, {"name", "parameters"}):
        return found
    return [name for name in found if get_close_matches(name.lower(), map(str.lower, offered), cutoff=0.85)]


def _loose_call(fields: Json, request: Request) -> str | None:
    """The tool, if an object holds only its name and its arguments, under the name or beside it."""
    for tool in request.tools:
        under = fields.get(tool.name) if len(fields) == 1 else None
        beside = {
            key: each for key, each in fields.items() if each != tool.name and (key, each) != ("type", "function")
        }
        arguments = beside if beside and tool.name in fields.values() else under
        if isinstance(arguments, dict) and arguments.keys() <= as_object(tool.parameters.get("properties")).keys():
            return tool.name
    return None


def _marked_call(prose: str) -> str | None:
    """The text from a model's own call token on. In the middle of a sentence that goes on, it is a quotation."""
    for token in _CALL_TOKEN.finditer(prose):
        line = prose[max(token.start() - 200, 0) : token.start()].rpartition("\n")[2].strip()
        starts_sentence = not line or (line[-1] in ".!?:" and not _SHOWS_EXAMPLE.search(line))
        if starts_sentence or prose.endswith((">", "}", "]", ")")):
            return prose[token.start() :]
    return None


def _last_block(text: str) -> tuple[str, str]:
    """The prose, and the code block or JSON that ends the text. The latter is empty if the text ends in prose."""
    if text.endswith("```"):
        introduction, _, block = text[:-3].rpartition("```")
        return introduction, re.sub(r"\A\w*\n", "", block).strip()
    start = re.search(r"""\[?\{\s*["']|^\[?[\w.-]+\(|^<\w""", text, re.M)
    return (text[: start.start()], text[start.start() :]) if start and text[-1] in "}])>" else (text, "")


def _plain_call(text: str, names: str) -> str | None:
    """The tool, if the text is a call in JSON, Python or XML. Small models break their JSON, so it is not parsed."""
    if text.endswith(tuple("}])>")) and (
        found := re.match(rf"{_LEAD_IN}(?:\w+\.)?{names}(?:\(|(?: with arguments:?)?\s*\{{)", text)
        or re.match(f"<(?:tool>)?{names}", text)
    ):
        return found[1]
    found = re.search(rf"""{_NAME_KEY}["'](?:functions\.)?{names}["']""", text)
    if not (found and re.match(r"(<tools>)?[\[\s]*\{", text)) or re.search(r'"properties"\s*:', text):
        return None  # With properties, it is the tool's schema.
    return found[1] if _ARGUMENTS_KEY.search(text) or text.strip("{} \n") == found[0] else None
