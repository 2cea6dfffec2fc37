"""Where in the user's model an error arose."""

import traceback
from pathlib import Path

import torch

from dtconform.conformance.models.harvest import spec_of
from dtconform.conformance.models.replay import describe
from dtconform.conformance.models.rows import EAGER, Row, row_of
from dtconform.conformance.models.tape import Tape
from dtconform.conformance.verdict import Verdict, describe_error
from dtconform.reference.errors import UsageError
from dtconform.reports.model_results import LOWERING, MODEL, module_name

_NOT_THE_USERS = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1]), "<")


def line_of(error: BaseException) -> str:
    """Words to follow the error's own, if any frame is the user's."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_NOT_THE_USERS)]
    if not frames:
        return ""
    return f", at {Path(frames[-1].filename).name}:{frames[-1].lineno}" + f": {frames[-1].line}" * bool(frames[-1].line)


def failure_in_eager(error: BaseException, tape: Tape, runs_wider: bool) -> Row:
    """A model that runs at a higher precision has a fault of lowering. Otherwise the inputs are to blame."""
    why = describe_error(error) + line_of(error)
    step, specs = (tape.failed[0], list(map(spec_of, tape.failed[1]))) if tape.failed else (None, [])
    if not runs_wider:
        where = f" {describe(step, specs)} in {module_name(step.module)} raises" if step else ""
        raise UsageError(f"the model does not run on these inputs:{where} {why}") from None
    verdict = Verdict(
        "mismatch", "error", "fails in eager once it is lowered", "a result", f"raises {why}", why, LOWERING
    )
    if step is None:
        return row_of(EAGER, MODEL, MODEL, verdict)
    return row_of(EAGER, step.op, describe(step, specs), verdict, specs, [step.module])
