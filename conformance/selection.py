"""The cases that a run's settings select."""

from dtconform.conformance.settings import Settings
from dtconform.conformance.workers import Workers
from dtconform.opdb.case import Case
from dtconform.opdb.profiles import fixed_cases
from dtconform.opdb.registry import select_ops
from dtconform.reference import dtypes as dt
from dtconform.reference.errors import UsageError


def select_cases(settings: Settings) -> list[Case]:
    ops, dtypes = select_ops(settings.ops), [dt.lookup(spelling) for spelling in settings.dtypes]
    cases = [case for op in ops for case in fixed_cases(op, settings.profile) if case.has_only(dtypes)]
    if settings.examples:
        from dtconform.opdb.strategies import drawn_cases

        # In a process of its own: hypothesis draws on the constants of every module that is loaded.
        with Workers(1) as workers:
            cases += workers.call(drawn_cases, ops, dtypes, settings.examples, settings.seed)
    if not cases:
        names = " or ".join(dtype.name for dtype in dtypes)
        raise UsageError(f"no case of these ops in the {settings.profile} profile has only {names} tensors")
    return list({case.id: case for case in cases}.values())
