"""Losses."""

import numpy as np
import torch.nn.functional as F

from dtconform.opdb.domains import Drawn, indices, together
from dtconform.opdb.families.losses import FINITE, REDUCTIONS, elementwise, loss, on_classes, on_rows
from dtconform.opdb.families.operand_ranges import each_of, positive, probabilities, signs
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.opdb.recipes import ORDINARY
from dtconform.reference import dtypes as dt
from dtconform.reference.typing_rules import (
    FIRST,
    FLOATING,
    INEXACT,
    NO_BOOL_OPERAND,
    PROMOTE,
    SAME_DTYPE,
    TO_REAL,
    Accepts,
    DtypeRule,
    operand_in,
)

_MARGIN = (LEFT_OUT, 0.3)
_FLAG = (LEFT_OUT, True)
_IGNORED = (LEFT_OUT, 1)
_SPATIAL_AND_EMPTY = ((2, 5, 3, 7), (3, 4, 19), (0, 5))

_TARGETS = DtypeRule("the target's", lambda rules, common, call: call.promoted[1].dtype)
_FEATURES = DtypeRule("promote, but for the labels", lambda rules, common, call: rules.result_type(call.promoted[:2]))

_CASTABLE = Accepts(
    "no operand of a higher category",
    lambda call, computed: all(o.dtype.category <= computed.category for o in call.given),
)
_FLOAT_INPUT = operand_in(0, "input", *dt.FLOATS)
_FLOAT_PAIR = _FLOAT_INPUT & operand_in(1, "second operand", *dt.FLOATS)
_LIKE_INPUT = Accepts("a target of the input's dtype", lambda call, _: call.given[0].dtype is call.given[1].dtype)
_WEIGHTED_CLASSES = FLOATING & SAME_DTYPE & operand_in(1, "classes", dt.INT64)
_CLASSES = together(indices(1, lambda shapes, arguments: shapes[0][len(shapes[0]) > 1]), each_of(positive, 2))


def _probable_target(drawn: Drawn) -> None:
    each_of(lambda values: -np.abs(values) if drawn.arguments.get("log_target") else probabilities(values), 1)(drawn)


def _rates_and_counts(drawn: Drawn) -> None:
    """No count is 1, where Stirling's term sets in with a jump. Rates keep `exp` in range."""
    rates, counts = drawn.operands
    counts[...] = np.round(np.abs(counts)) % 4 * 2
    rates[...] = np.clip(rates.real, -10, 10) if drawn.arguments.get("log_input", True) else positive(rates)


OPS = (
    loss(F.mse_loss, elementwise(), PROMOTE, FLOATING),
    loss(F.l1_loss, elementwise(), TO_REAL, INEXACT & NO_BOOL_OPERAND),
    loss(F.smooth_l1_loss, elementwise(beta=(LEFT_OUT, 0.3, 4.0)), PROMOTE, FLOATING),
    loss(F.huber_loss, elementwise(delta=(LEFT_OUT, 0.3, 4.0)), FIRST, FLOATING & _CASTABLE, mixed_precision=True),
    loss(F.soft_margin_loss, elementwise(), FIRST, INEXACT & _CASTABLE, each_of(signs, 1), recipes=ORDINARY),
    loss(
        F.hinge_embedding_loss,
        elementwise("TI", "TT", margin=_MARGIN),
        FIRST,
        FLOATING,
        each_of(signs, 1),
        recipes=FINITE,
    ),
    loss(
        F.margin_ranking_loss,
        elementwise("TTT", margin=_MARGIN),
        PROMOTE,
        FLOATING & _FLOAT_PAIR & NO_BOOL_OPERAND,
        each_of(signs, 2),
    ),
    loss(
        F.binary_cross_entropy,
        elementwise("TT", "TTT"),
        FIRST,
        FLOATING & _LIKE_INPUT & _CASTABLE,
        each_of(probabilities, 0, 1),
        recipes=FINITE,
        mixed_precision=True,
    ),
    loss(
        F.binary_cross_entropy_with_logits,
        elementwise("TTTT", "TT--", "TTT-", "TT-T", passing="{0}, {1}, {2}, pos_weight={3}"),
        _TARGETS,
        _FLOAT_PAIR & _CASTABLE & operand_in(3, "pos_weight", *dt.INTEGERS, *dt.FLOATS),
        together(each_of(probabilities, 1), each_of(positive, 3)),
        recipes=FINITE,
        mixed_precision=True,
    ),
    loss(
        F.kl_div,
        elementwise(reduction=(*REDUCTIONS, "batchmean"), log_target=_FLAG),
        PROMOTE,
        _FLOAT_PAIR,
        _probable_target,
        recipes=FINITE,
    ),
    loss(
        F.poisson_nll_loss,
        elementwise(log_input=(LEFT_OUT, False), full=_FLAG),
        PROMOTE,
        FLOATING & _FLOAT_INPUT & NO_BOOL_OPERAND,
        _rates_and_counts,
        recipes=ORDINARY,
    ),
    loss(
        F.cosine_embedding_loss,
        on_rows("TTI", "TTT", margin=_MARGIN),
        _FEATURES,
        _FLOAT_PAIR,
        each_of(signs, 2),
        recipes=ORDINARY,
    ),
    loss(
        F.triplet_margin_loss,
        on_rows("TTT", margin=_MARGIN, p=(LEFT_OUT, 1.0), swap=_FLAG),
        TO_REAL,
        Accepts("float or complex operands", lambda call, _: all(o.dtype.inexact for o in call.given)),
        recipes=ORDINARY,
    ),
    loss(F.nll_loss, on_classes(*_SPATIAL_AND_EMPTY, ignore_index=_IGNORED), PROMOTE, _WEIGHTED_CLASSES, _CLASSES),
    loss(
        F.cross_entropy,
        on_classes(*_SPATIAL_AND_EMPTY, ignore_index=_IGNORED, label_smoothing=(LEFT_OUT, 0.1)),
        PROMOTE,
        _WEIGHTED_CLASSES,
        _CLASSES,
        recipes=(*FINITE, "large mean"),
    ),
    # No empty batch, for which eager returns uninitialised memory.
    loss(
        F.multi_margin_loss,
        on_classes(passing="{0}, {1}, weight={2}", p=(LEFT_OUT, 2), margin=_MARGIN),
        PROMOTE,
        _WEIGHTED_CLASSES,
        _CLASSES,
        recipes=FINITE,
    ),
)
