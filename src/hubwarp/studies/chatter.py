"""Shortening what Snakemake prints on the terminal. Its log file keeps everything."""

import logging

_LEFT_OUT = {"job_started", "job_finished", "resources_info"}
_LEFT_OUT_TEXTS = ("Select jobs to execute", "Using shell:", "Assuming unrestricted shared")
_PROGRESS_LINES = 10


def shorten(logger: logging.Logger) -> None:
    """A job gets one line as it starts. Warnings and errors stay, but are told once."""
    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler) and handler.formatter:
            handler.addFilter(_is_news)
            handler.setFormatter(_Brief(handler.formatter))


def _event(record: logging.LogRecord) -> str | None:
    return getattr(getattr(record, "event", None), "value", None)


def _is_news(record: logging.LogRecord) -> bool:
    if _event(record) == "progress":
        done, total = vars(record)["done"], max(1, vars(record)["total"])
        return _PROGRESS_LINES * done // total > _PROGRESS_LINES * (done - 1) // total
    if str(record.msg).startswith("RuleException:\nCalledProcessError"):
        return False  # The job's own error comes before it, and its command and log after it.
    is_routine = _event(record) in _LEFT_OUT or str(record.msg).startswith(_LEFT_OUT_TEXTS)
    return record.levelno > logging.INFO or not is_routine


class _Brief(logging.Formatter):
    def __init__(self, usual: logging.Formatter) -> None:
        super().__init__()
        self._usual = usual

    def format(self, record: logging.LogRecord) -> str:
        message = _event(record) == "job_info" and getattr(record, "rule_msg", None)
        return message or self._usual.format(record)
