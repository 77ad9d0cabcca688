import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from enactor import Agent, BadInput, Refused, Scripted, ToolContext, call, connect
from enactor.board import Board
from enactor.nets.agent.todos import Todo, TodoError
from enactor.nets.board import SLOTS
from enactor.storage.store import SqlStore
from tests.support.agents import results
from tests.support.sizes import thorough
from tests.support.staging import die


@pytest.fixture
def db(tmp_path):
    return tmp_path / "board.db"


@pytest.fixture
def board(db):
    return Board("team", db)


@pytest.fixture
def heard(board):
    """Gives the changes that a subscriber has been called with so far."""
    changes = []
    follower = board.subscribe(changes.append)
    yield lambda: follower.drain() and changes
    follower.close()


def write(db, name, updates, die_after=None):
    """Append an item and reword it so many times. `die_after` names a method of the store, in the first update."""
    board = Board("team", db)
    board.append(name, "0", key=name, by=name)
    if die_after:
        method = getattr(SqlStore, die_after)
        setattr(SqlStore, die_after, lambda *args, **options: (method(*args, **options), die()))
    for number in range(1, updates + 1):
        assert board.update(name, str(number), key=f"{name}-{number}", by=name).content == str(number)


def test_four_agents_that_each_finish_three_items_leave_12_done_and_36_notifications(board, heard):
    def start(name):
        script = [
            step
            for id in (f"{name}-1", f"{name}-2", f"{name}-3")
            for step in (
                call("todo_append", id=id, content="Work"),
                call("todo_update", id=id, status="in_progress"),
                call("todo_update", id=id, status="done"),
            )
        ]
        return Agent(Scripted([*script, "Done."]), tools=board.tools).start("Go", id=name)

    assert [run.wait().answer for run in [start(name) for name in "abcd"]] == ["Done."] * 4

    todos = board.list(include_completed=True)
    assert ([todo.status for todo in todos], board.list(), len(heard())) == (["done"] * 12, [], 36)
    for todo in todos:
        story = [(change.by, change.todo.status) for change in heard() if change.todo.id == todo.id]
        assert story == [(todo.id[0], status) for status in ("pending", "in_progress", "done")]


def test_a_board_outlives_its_users_and_keeps_its_order(board, db):
    board.append("b", "First")
    board.append("a", "Second")
    board.update("b", status="failed")
    board.update("b", status="in_progress")
    board.write_scratchpad("notes")
    connect(db).close()

    again = Board("team", db)
    assert again.list() == [
        Todo(id="b", content="First", status="in_progress", retries=1),
        Todo(id="a", content="Second"),
    ]
    assert again.read_scratchpad() == "notes"


def test_a_request_that_breaks_the_rules_raises_and_changes_nothing(board, heard):
    first = board.append("a", "First")
    for request, complaint in [
        (lambda: board.append("a", "Again"), "already"),
        (lambda: board.update("b", status="done"), "no item 'b'"),
        (lambda: board.update("a", status="finished"), "status"),
        (lambda: board.append("", "Nameless"), "id"),
        (lambda: board.write_scratchpad("x" * 2_000_000), "too long"),
    ]:
        with pytest.raises(TodoError, match=complaint):
            request()

    assert board.update("a", status="pending") == first
    assert (board.list(), len(heard())) == ([first], 1)


def test_the_tools_give_the_same_results_as_an_agents_own_memory(board):
    script = [
        call("read_scratchpad"),
        call("write_scratchpad", content="notes"),
        call("read_scratchpad"),
        call("todo_append", id=1, content="First", status="failed"),
        call("todo_append", id=1, content="Again"),
        call("todo_update", id=2, status="done"),
        call("todo_update", id=1, status="finished"),
        call("todo_update", id=1, status="in_progress"),
        call("todo_list"),
        "Done.",
    ]
    shared = Agent(Scripted(script), tools=board.tools).run("Go")
    assert results(shared) == results(Agent(Scripted(script), planning=True).run("Go"))


def test_a_repeated_key_is_applied_once_and_gives_its_first_result(board, db, heard):
    first = board.append("a", "First", key="k")
    for number in range(2 * SLOTS):
        board.update("a", f"Version {number}")

    assert Board("team", db).append("a", "First", key="k") == first
    assert len(heard()) == 1 + 2 * SLOTS
    with pytest.raises(BadInput, match="another request"):
        board.append("b", "Other", key="k")


def test_a_refusal_is_given_again_even_once_the_request_could_succeed(board):
    for id in "ab":
        with pytest.raises(TodoError, match="no item"):
            board.update("a", status="done", key="k")
        board.append(id, "Work")


def test_writers_that_race_with_the_same_keys_apply_each_once(db, heard):
    def append_all(_):
        own = Board("team", db)
        return [own.append(f"item-{number}", "Work", key=f"key-{number}") for number in range(10)]

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(append_all, range(4))
    assert others == [first] * 3
    assert [change.todo for change in heard()] == first


async def test_a_tool_that_runs_again_with_its_key_has_one_effect(board):
    append = next(each for each in board.tools if each.name == "todo_append")
    invocation, context = append.prepare({"id": "a", "content": "Work"}), ToolContext("run", "key", threading.Event())

    assert all(each.retry_safe for each in board.tools)
    assert [await invocation.run(context) for _ in range(2)] == ["Added 'a' as pending."] * 2


def test_a_subscriber_can_catch_up_from_a_change_and_outlives_its_own_error(board, heard, caplog):
    board.append("a", "First")
    board.write_scratchpad("notes")
    board.append("b", "Second")
    late = []

    async def clumsy(change):
        late.append(change.scratchpad or change.todo.id)
        raise ValueError("oops")

    follower = board.subscribe(clumsy, after=heard()[0].seq)
    assert follower.drain()
    follower.close()
    assert late == ["notes", "b"]
    assert "oops" in caplog.text


def test_a_cancelled_board_can_be_read_and_takes_no_changes(board, db):
    first = board.append("a", "First")
    connect(db).get("team").cancel()

    with pytest.raises(Refused, match="cancelled"):
        board.append("b", "Second")
    assert Board("team", db).list() == [first]


def test_the_id_of_another_kind_of_run_is_refused(db):
    Agent(Scripted(["Hello."]), db=db).run("Hi", id="chat")
    with pytest.raises(BadInput, match="not a board"):
        Board("chat", db)


@pytest.mark.parametrize("point", ["post", "claim", "commit"])
def test_a_killed_writer_blocks_nobody_and_its_update_counts_once(board, db, heard, processes, point):
    processes.run_to_death(write, db, "victim", 1, point)

    board.append("survivor", "Work")
    board.update("victim", "1", key="victim-1")

    assert [change.todo.content for change in heard() if change.todo.id == "victim"] == ["0", "1"]
    assert [(todo.id, todo.content) for todo in board.list()] == [("victim", "1"), ("survivor", "Work")]


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("writers", "updates"), [(3, 5), *thorough((8, 200))])
def test_processes_that_update_at_once_lose_nothing(board, db, heard, processes, writers, updates):
    names = [f"writer-{number}" for number in range(writers)]
    assert processes.finish(*[processes.start(write, db, name, updates) for name in names]) == [0] * writers

    changes = heard()
    for name in names:
        assert [change.todo.content for change in changes if change.by == name] == [*map(str, range(updates + 1))]
    assert [todo.content for todo in board.list()] == [str(updates)] * writers


def test_the_board_calls_of_one_reply_take_effect_in_call_order():
    board = Board("ordered")
    pairs = [(call("todo_append", id=id, content=id), call("todo_update", id=id, status="done")) for id in "abcde"]
    Agent(Scripted([[each for pair in pairs for each in pair], "Done."]), tools=board.tools).run("Go")

    assert [(item.id, item.status) for item in board.list(include_completed=True)] == [(id, "done") for id in "abcde"]
