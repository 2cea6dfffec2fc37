"""Long series of calls in a forked child, where a crash or a hang costs only that call."""

from __future__ import annotations

import gc
import logging
import pickle
import signal
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import IO, Any, TypeVar

import torch

from dtconform.conformance.dtype_checker.answers import Answer, Reply
from dtconform.conformance.dtype_checker.calls import Call
from dtconform.conformance.dtype_checker.overloads import keep_dynamo_out
from dtconform.conformance.isolation import Death, in_child
from dtconform.reference.errors import OUR_FAULT

T = TypeVar("T")
Series = Callable[[Sequence[Any]], Iterable[T]]
"""Gives the results that follow the given ones, among which are the deaths so far."""
Asker = Callable[[Sequence[Call]], Iterable[Answer]]

TORCH_TIMEOUT = 30.0
_MOST_CRASHES = 20
_NO_LIMIT = 10**6
_END = "end"


def run_series(series: Sequence[Series[T]], timeout: float) -> list[list[T | Death]]:
    """The results of each. One that hangs for `timeout` seconds, or keeps crashing, ends early."""
    results: list[list[Any]] = [[] for _ in series]
    current = 0
    while (first := current) < len(series):
        with tempfile.TemporaryFile(buffering=0) as log:
            death = in_child(partial(_write, series[first:], results[first:], log, timeout), _NO_LIMIT)
            for result in _read(log):
                if result == _END:
                    current += 1
                else:
                    results[current].append(result)
        # An earlier series may have spoilt the child's memory, so only the first in a child is charged.
        if death and current == first:
            if death.kind == OUR_FAULT:
                raise RuntimeError(f"dtconform failed: {death.how}")
            if hung := signal.SIGALRM.name in death.how:
                death = replace(death, kind="timeout", how=f"no answer in {timeout:g} s")
            results[current].append(death)
            current += hung or sum(isinstance(result, Death) for result in results[current]) == _MOST_CRASHES
    return results


def _write(series: Sequence[Series[Any]], earlier: Sequence[Sequence[Any]], log: IO[bytes], timeout: float) -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)  # it ends the child even inside C code
    signal.setitimer(signal.ITIMER_REAL, timeout)
    torch.set_num_threads(1)  # a fork has none of the parent's pool
    gc.freeze()  # or each collection would copy the parent's pages
    keep_dynamo_out()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    for continuation, done in zip(series, earlier, strict=True):
        for result in continuation(done):
            log.write(pickle.dumps(result))
            signal.setitimer(signal.ITIMER_REAL, timeout)
        log.write(pickle.dumps(_END))


def pause_watchdog() -> None:
    """Until its next result, for a series that supervises children of its own."""
    signal.setitimer(signal.ITIMER_REAL, 0)


def _read(log: IO[bytes]) -> Iterator[Any]:
    log.seek(0)
    with open(log.fileno(), "rb", closefd=False) as buffered, suppress(EOFError):
        while True:
            yield pickle.load(buffered)


def ask_all(questions: Sequence[tuple[Asker, Sequence[Call]]], timeout: float = TORCH_TIMEOUT) -> list[list[Answer]]:
    """One answer for each call, whatever happens."""

    def series_of(ask: Asker, calls: Sequence[Call]) -> Series[Answer]:
        return lambda done: ask(calls[len(done) :]) if len(done) < len(calls) else ()

    answers = []
    results = run_series([series_of(*question) for question in questions], timeout)
    for given, (_, calls) in zip(results, questions, strict=True):
        unasked = [Answer(Reply.UNASKED, reason="given up after a hang or many crashes")] * (len(calls) - len(given))
        answers.append([answer_of(result) for result in given] + unasked)
    return answers


def answer_of(result: Answer | Death) -> Answer:
    return Answer(Reply(result.kind), reason=result.how) if isinstance(result, Death) else result
