"""Random ops, which are judged on metadata."""

import numpy as np
import torch
import torch.nn.functional as F

from dtconform.opdb.domains import Drawn
from dtconform.opdb.families.factories import INT64_UNLESS_ASKED, factory, like, sized
from dtconform.opdb.families.movement import TO_INT64, any_shape, moved
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.opdb.inputs import geometry as g
from dtconform.opdb.recipes import METADATA
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import CONTIGUOUS
from dtconform.reference.typing_rules import FLOATING, INEXACT, REAL, REAL_NUMERIC, Accepts, DtypeRule

RANDOM = Accuracy.RANDOM

_BOUNDS = {"low": (0,), "high": (2,)}
_WITH_MASK = DtypeRule("promote, with a mask", returns=lambda computed, call: (computed, dt.BOOL), several=True)
_TRAINABLE = Accepts(
    "float in training", lambda call, computed: "training" in call.arguments or FLOATING.holds(call, computed)
)


def _probabilities(drawn: Drawn) -> None:
    drawn.operands[0][...] = 1 / (1 + np.abs(drawn.operands[0]))


OPS = (
    *(sized(function, accepts=INEXACT, accuracy=RANDOM) for function in (torch.rand, torch.randn)),
    *(like(function, accepts=INEXACT, accuracy=RANDOM) for function in (torch.rand_like, torch.randn_like)),
    sized(torch.randint, arguments=_BOUNDS, dtypes=INT64_UNLESS_ASKED, accepts=REAL, accuracy=RANDOM),
    like(torch.randint_like, arguments=_BOUNDS, accepts=REAL, accuracy=RANDOM),
    factory(
        torch.randperm,
        g(n=37),
        g(n=67),
        edges=(g(n=1), g(n=2), g(n=64), g(n=0)),
        dtypes=INT64_UNLESS_ASKED,
        accepts=REAL_NUMERIC,
        accuracy=RANDOM,
    ),
    any_shape(
        torch.bernoulli, accepts=FLOATING, domain=_probabilities, accuracy=RANDOM, layout=CONTIGUOUS, recipes=METADATA
    ),
    moved(
        torch.multinomial,
        g((37,), num_samples=5),
        g((3, 37), num_samples=19),
        edges=(g((1,), num_samples=1), g((3, 37), num_samples=1)),
        arguments={"replacement": (LEFT_OUT, True)},
        dtypes=TO_INT64,
        accepts=FLOATING,
        domain=_probabilities,
        accuracy=RANDOM,
        recipes=METADATA,
    ),
    any_shape(
        F.dropout,
        arguments={"p": (LEFT_OUT, 0.1), "training": (LEFT_OUT, False)},
        accepts=_TRAINABLE,
        accuracy=RANDOM,
        exact_with="training",
        recipes=("plain", "normal"),
    ),
    any_shape(
        torch.native_dropout,
        edges=(g((1,)), g(()), g((1, 37))),  # on an empty tensor, eager's mask is not bool
        arguments={"p": (0.5, 0.1), "train": (True,)},
        dtypes=_WITH_MASK,
        accepts=INEXACT,
        accuracy=RANDOM,
        recipes=METADATA,
    ),
)
