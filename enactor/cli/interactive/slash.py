"""What a typed line means: a command, or else a message. A new command is one more entry in `COMMANDS`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from enactor.cli.interactive.turn_points import openings
from enactor.cli.text.forks import NO_REWIND, draw_tree
from enactor.cli.text.transcript import draw_todos
from enactor.drivers.human.screen import one_line
from enactor.engine.errors import BadInput

if TYPE_CHECKING:
    from enactor.cli.interactive.foreground import Attendant
    from enactor.run import Run

_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL)
"""So that a message can begin with a path, such as /etc/hosts."""

_BARE = {"exit": "/exit", "quit": "/exit", "/quit": "/exit"}

_KEYS = (
    ("Enter", "Send. While the agent works, this steers it."),
    ("Alt-Enter", "Start another line."),
    ("Up, Down, Ctrl-R", "Recall or search earlier messages."),
    ("Ctrl-C", "In a chat, interrupt the turn. Otherwise, or pressed twice, leave."),
)


@dataclass(frozen=True)
class Command:
    """`action` is given what follows the name. It refuses by raising BadInput or Refused, and the session goes on."""

    action: Callable[["Attendant", str], None]
    help: str
    argument: str = ""
    """What it must be given, if anything. In brackets, it may be left out."""


def is_command(line: str) -> bool:
    return _parse(line) is not None


def obey(attendant: "Attendant", line: str) -> None:
    if (found := _parse(line)) is None:
        attendant.say(line[1:] if line.startswith("//") else line)
        return
    name, argument = found[1], found[2] or ""
    if (command := COMMANDS.get(name)) is None:
        raise BadInput(f"There is no command /{name}. /help lists them. To send this as a message, begin it with //.")
    if bool(argument) != bool(command.argument) and not command.argument.startswith("["):
        raise BadInput(f"Write it as: {_usage(name)}")
    command.action(attendant, argument)


def _parse(line: str) -> re.Match[str] | None:
    return _COMMAND.fullmatch(_BARE.get(line.strip(), line.strip()))


def _usage(name: str) -> str:
    return f"/{name} {COMMANDS[name].argument}".rstrip()


def _help(attendant: "Attendant", _: str) -> None:
    commands = [(_usage(name), command.help) for name, command in COMMANDS.items()]
    attendant.desk.screen.table(("TYPE", "TO"), [*commands, *_KEYS])


def _todos(attendant: "Attendant", _: str) -> None:
    if todos := attendant.run.todos:
        draw_todos(attendant.desk.screen, todos)
    else:
        attendant.desk.screen.line("There are no to-dos.")


def _later(attendant: "Attendant", text: str) -> None:
    attendant.say(text, follow_up=True)


def _retry(attendant: "Attendant", _: str) -> None:
    attendant.retry()


def _fork(attendant: "Attendant", number: str) -> None:
    screen, choices = attendant.desk.screen, {str(key): each for key, each in enumerate(openings(attendant.run), 1)}
    if not choices:
        raise BadInput("Nothing has been said in this branch yet.")
    if not number:
        rows = ((key, one_line(each.text, max(screen.width - 8, 20))) for key, each in choices.items())
        screen.table(("N", "MESSAGE"), rows)
        screen.line(("/fork N goes back to just before that message, in a new branch.", "dim"))
    elif chosen := choices.get(number):
        _branch(attendant, chosen.fork_before)
        screen.line("What you say next takes the place of:")
        screen.quote(chosen.text.split("\n"))
    else:
        raise BadInput(f"Choose a message from 1 to {len(choices)}. /fork lists them.")


def _clone(attendant: "Attendant", _: str) -> None:
    _branch(attendant, lambda run: run.fork())


def _branch(attendant: "Attendant", make: Callable[["Run"], "Run"]) -> None:
    screen, original = attendant.desk.screen, attendant.run
    fork = attendant.branch(make)
    screen.line((f"You are now in {fork.id}, a fork of {original.id}, which stays as it is.", "bold"))
    screen.line((NO_REWIND, "yellow"))


def _tree(attendant: "Attendant", _: str) -> None:
    draw_tree(attendant.desk.screen, attendant.run)


def _exit(attendant: "Attendant", _: str) -> None:
    if keyboard := attendant.desk.keyboard:
        keyboard.end()


COMMANDS = {
    "help": Command(_help, "Show this."),
    "todos": Command(_todos, "Show the agent's to-do list."),
    "later": Command(_later, "Send a message once the agent has finished, instead of steering.", "TEXT"),
    "retry": Command(_retry, "Carry on with a turn that failed or paused."),
    "fork": Command(_fork, "List your messages, or go back to before one of them in a new branch.", "[N]"),
    "clone": Command(_clone, "Go on in a new branch, leaving this one as it is."),
    "tree": Command(_tree, "Show the branches of this conversation."),
    "exit": Command(_exit, "Leave, once the work under way is done. So do exit, quit and Ctrl-D."),
}
