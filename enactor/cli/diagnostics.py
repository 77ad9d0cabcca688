"""Logged warnings and errors, which can quote a model or a tool, as printable lines with no traceback."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from enactor.drivers.terminal.screen import Screen
from enactor.engine.errors import locate

logger = logging.getLogger("enactor")


class _Handler(logging.Handler):
    def __init__(self, screen: Screen, level: int) -> None:
        super().__init__(level)
        self._screen = screen

    def emit(self, record: logging.LogRecord) -> None:
        if getattr(record, "is_outcome", False):  # The command's own report says it better.
            return
        error = record.exc_info[1] if record.exc_info else None
        label = (f"{record.levelname.lower()}: ", "yellow")
        self._screen.line(label, record.getMessage(), f" {locate(error)}" if error else "")


@contextmanager
def logging_to(screen: Screen) -> Iterator[None]:
    """Other libraries' records come here too, unless the user's code sets up logging of its own."""
    handler, level = _Handler(screen, logging.INFO), logger.level
    before = logging.lastResort, logger.propagate, warnings.showwarning, threading.excepthook
    logging.lastResort, logger.propagate = _Handler(screen, logging.WARNING), False
    warnings.showwarning = lambda message, *_, **__: logger.warning("%s", message)
    threading.excepthook = _log_thread_error
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)
        logging.lastResort, logger.propagate, warnings.showwarning, threading.excepthook = before


def show_info() -> None:
    """Show Enactor's INFO records too, until the block of `logging_to` ends."""
    logger.setLevel(logging.INFO)


def _log_thread_error(hook: threading.ExceptHookArgs) -> None:
    if not isinstance(hook.exc_value, SystemExit):
        logger.error("A thread raised", exc_info=hook.exc_value)
