"""Where in the user's code an error arose."""

import traceback
from pathlib import Path

import torch

_NOT_THE_USERS = (str(Path(torch.__file__).parent), str(Path(__file__).parents[1]), "<")


def line_of(error: BaseException) -> str:
    """Words to follow the error's own, if any frame is the user's."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_NOT_THE_USERS)]
    if not frames:
        return ""
    return f", at {Path(frames[-1].filename).name}:{frames[-1].lineno}" + f": {frames[-1].line}" * bool(frames[-1].line)
