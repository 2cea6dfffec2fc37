"""The ops and cases that a run's settings select."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from importlib import import_module

from dtconform.conformance.settings import Scope, Settings
from dtconform.conformance.shards import shard_of
from dtconform.conformance.workers import Workers
from dtconform.opdb.case import Case
from dtconform.opdb.entry import Op
from dtconform.opdb.profiles import fixed_cases
from dtconform.opdb.registry import select_ops
from dtconform.reference import dtypes as dt
from dtconform.reference.errors import UsageError
from dtconform.reports import store

_MOST_DRAWN_ROWS = 10_000_000


def import_modules(names: Iterable[str]) -> None:
    """The user's modules, which may register ops and back ends."""
    for name in names:
        try:
            import_module(name)
        except Exception as error:
            raise UsageError(f"cannot import {name}: {type(error).__name__}: {error}") from error


def find_ops(patterns: Sequence[str]) -> list[Op]:
    """As `select_ops`, in any letter case."""
    chosen = {op.name: op for pattern in patterns for op in _in_any_case(pattern)}
    return [chosen[name] for name in sorted(chosen)] or select_ops([])


def _in_any_case(pattern: str) -> list[Op]:
    try:
        return select_ops([pattern])
    except UsageError:
        # As a glob, since ATen's names and users' ops have capitals of their own.
        path, dot, name = pattern.lower().rpartition(".")
        with suppress(UsageError):
            return select_ops([path + dot + "".join(f"[{c}{c.upper()}]" if c.isalpha() else c for c in name)])
        raise


def cases_in(op: Op, scope: Scope) -> list[Case]:
    dtypes = [dt.lookup(name) for name in scope.dtypes]
    return [case for case in fixed_cases(op, scope.profile) if case.has_only(dtypes)]


def cases_of(ops: Sequence[Op], settings: Settings) -> list[Case]:
    scope = settings.scope
    cases = [case for op in ops for case in cases_in(op, scope)]
    dtypes = [dt.lookup(spelling) for spelling in settings.dtypes]
    if settings.examples:
        from dtconform.opdb.strategies import drawn_cases

        # In a process of its own: hypothesis draws on the constants of every module that is loaded.
        with Workers(1, settings.imports) as workers:
            cases += workers.call(drawn_cases, ops, dtypes, settings.examples, settings.seed)
    cases += [case for case in _failed_before(ops, settings) if case.has_only(dtypes)]
    return list({case.id: case for case in cases}.values())


def _failed_before(ops: Sequence[Op], settings: Settings) -> list[Case]:
    """The smallest case of each finding in the runs to replay."""
    by_name, texts = {op.name: op for op in ops}, set[str]()
    for folder in (run for given in settings.replay for run in store.runs_in(given, besides=settings.out)):
        findings = store.load_findings(folder)
        texts.update(findings.loc[findings["op"].isin(by_name) & (findings["case"] != ""), "case"])
    return [Case.from_json(text, by_name.__getitem__) for text in sorted(texts)]


def select_cases(settings: Settings) -> list[Case]:
    ops = find_ops(settings.ops)
    if (drawn := len(ops) * settings.examples * len(settings.backends)) > _MOST_DRAWN_ROWS:
        raise UsageError(f"so many examples make {drawn:,} rows, and a run takes at most {_MOST_DRAWN_ROWS:,} of them")
    if not (cases := cases_of(ops, settings)):
        raise no_cases(settings)
    return shard_of(cases, *settings.shard) if settings.shard else cases


def no_cases(settings: Settings) -> UsageError:
    names = " or ".join(sorted(settings.scope.dtypes))
    return UsageError(f"no case of these ops in the {settings.profile} profile has only {names} tensors")
