import pytest
from helpers import case, tensor

from dtconform.conformance.backend import Outcome, Program, StageError
from dtconform.conformance.backends.spoilt_graphs import in_parts

CASES = [case(op, tensor(dtype, size)) for op in ("neg", "abs") for dtype in ("f32", "i32") for size in (1, 2, 3)]
PACK = [Program(c.function(), (), c) for c in CASES]


def parts_when(fails):
    def build(programs):
        if fails([program.case for program in programs]):
            raise StageError(Outcome(error=ValueError("spoilt")))
        return "built"

    return [(list(members), isinstance(built, Outcome)) for members, built in in_parts(build, PACK, range(len(PACK)))]


def test_only_the_kin_of_a_failing_case_are_built_alone():
    assert parts_when(lambda cases: CASES[4] in cases) == [
        ([0, 1, 2], False),
        ([3], False),
        ([4], True),
        ([5], False),
        ([6, 7, 8, 9, 10, 11], False),
    ]


def test_a_failure_that_needs_company_is_not_lost():
    with pytest.raises(StageError):
        parts_when(lambda cases: CASES[0] in cases and CASES[-1] in cases)
