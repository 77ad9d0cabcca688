import pytest

from enactor.nets.agent.todos import AppendTodo, Todo, TodoError, UpdateTodo, listing, revise

STATUSES = ["pending", "in_progress", "done", "cancelled", "failed"]


def moved(todo, status):
    return revise(todo, UpdateTodo(id=todo.id, status=status))


def test_an_item_starts_pending_unless_told_otherwise():
    assert revise(None, AppendTodo(id="a", content="Do it")).todo == Todo(id="a", content="Do it", status="pending")
    assert revise(None, AppendTodo(id="a", content="Do it", status="done")).todo.status == "done"


def test_an_update_keeps_what_it_leaves_out():
    todo = Todo(id="a", content="Do it", status="failed", retries=1)
    assert revise(todo, UpdateTodo(id="a", content="Redo it")).todo == todo.model_copy(update={"content": "Redo it"})
    assert moved(todo, "done").todo == todo.model_copy(update={"status": "done"})


def test_a_duplicate_id_an_unknown_id_and_an_unknown_status_are_errors():
    with pytest.raises(TodoError, match="'a' already"):
        revise(Todo(id="a", content="Do it"), AppendTodo(id="a", content="Again"))
    with pytest.raises(TodoError, match="no item 'b'"):
        revise(None, UpdateTodo(id="b", status="done"))
    with pytest.raises(TodoError, match=r"status: .*'in_progress'"):
        UpdateTodo.parse({"id": "a", "status": "finished"})


@pytest.mark.parametrize("before", STATUSES)
@pytest.mark.parametrize("after", STATUSES)
def test_only_going_from_failed_to_in_progress_counts_and_reports_a_retry(before, after):
    todo, report = moved(Todo(id="a", content="Do it", status=before), after)
    is_retry = (before, after) == ("failed", "in_progress")
    assert (todo.retries, "retry 1" in report) == (is_retry, is_retry)


def test_from_the_third_retry_the_model_is_told_to_stop_and_ask():
    todo, told = Todo(id="a", content="Do it"), []
    for _ in range(4):
        todo, report = moved(moved(todo, "failed").todo, "in_progress")
        told.append("stop" in report and "ask" in report)
    assert told == [False, False, True, True]


def test_the_list_opens_with_counts_and_hides_done_and_cancelled_items_unless_asked():
    todos = [Todo(id=status, content="x", status=status) for status in STATUSES]
    heading = "1 pending, 1 in_progress, 1 done, 1 cancelled, 1 failed"
    lines = ["[pending] pending: x", "[in_progress] in_progress: x", "[failed] failed: x"]
    assert listing(todos).splitlines() == [heading, *lines]
    assert len(listing(todos, include_completed=True).splitlines()) == 6
