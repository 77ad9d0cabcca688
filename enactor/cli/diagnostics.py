"""Logged warnings and errors, which can quote a model or a tool, as printable lines with no traceback."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from enactor.drivers.human.screen import Screen
from enactor.engine.errors import locate

logger = logging.getLogger("enactor")


class _Handler(logging.Handler):
    def __init__(self, screen: Screen) -> None:
        super().__init__(logging.WARNING)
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
    handler = _Handler(screen)
    before = logging.lastResort, logger.propagate, warnings.showwarning, threading.excepthook
    logging.lastResort, logger.propagate = handler, False
    warnings.showwarning = lambda message, *_, **__: logger.warning("%s", message)
    threading.excepthook = _log_thread_error
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logging.lastResort, logger.propagate, warnings.showwarning, threading.excepthook = before


@contextmanager
def info_to(screen: Screen) -> Iterator[None]:
    """Show Enactor's INFO records too. `logging_to` already shows warnings and errors."""
    handler, before = _Handler(screen), logger.level
    handler.setLevel(logging.INFO)
    handler.addFilter(lambda record: record.levelno < logging.WARNING)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.setLevel(before)
        logger.removeHandler(handler)


def _log_thread_error(hook: threading.ExceptHookArgs) -> None:
    if not isinstance(hook.exc_value, SystemExit):
        logger.error("A thread raised", exc_info=hook.exc_value)
