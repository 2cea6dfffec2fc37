"""The basic views, joins, copies and casts."""

import torch

from dtconform.opdb.families.movement import IMAGE, any_shape, copy, join, moved, view
from dtconform.opdb.inputs import LEFT_OUT
from dtconform.opdb.inputs import geometry as g
from dtconform.opdb.recipes import METADATA
from dtconform.reference.layouts import AS_EAGER, CAST, COPY, JOINED
from dtconform.reference.typing_rules import FIRST, DtypeRule

_LAST = DtypeRule("the last operand's", lambda rules, common, call: call.given[-1].dtype)
_ROWS = (g((37,), (37,), (37,)), g((3, 37), (2, 37), (4, 37)), g(IMAGE, IMAGE, IMAGE))
_COLUMNS = (g((37,), (37,), (37,)), g((3, 37), (3, 2), (3, 19)), g(IMAGE, IMAGE, IMAGE))
_TINY = (g(*[(1,)] * 3), g(*[()] * 3), g(*[(0,)] * 3))
_PAIRS = (g((37,), (37,)), g((3, 37), (37,)), g((2, 3, 19), (3, 1)), g(IMAGE, IMAGE))
_TINY_PAIRS = (g((1,), (1,)), g((), ()), g((3, 0), (1,)), g((64,), (64,)))

OPS = (
    view(
        torch.Tensor.view,
        g((3, 37), size=(3, 1, 37)),
        g((2, 3, 18), size=(2, 3, 2, 9)),
        g(IMAGE, size=(2, 5, 3, 7, 1)),
        edges=(g((1,), size=()), g((), size=(1, 1)), g((3, 37), size=(-1,)), g((3, 0), size=(0, 2))),
    ),
    view(
        torch.reshape,
        g((3, 37), shape=(-1,)),
        g((2, 3, 18), shape=(6, 2, 9)),
        g(IMAGE, shape=(2, 5, 21)),
        edges=(g((1,), shape=()), g((), shape=(1, 1)), g((3, 0), shape=(0, 2))),
    ),
    view(
        torch.flatten,
        g((3, 37)),
        g(IMAGE, start_dim=1),
        g(IMAGE, start_dim=1, end_dim=-2),
        edges=(g((1,)), g(()), g((3, 0))),
    ),
    view(
        torch.permute,
        g((3, 37), dims=(1, 0)),
        g((2, 3, 19), dims=(2, 0, 1)),
        g(IMAGE, dims=(0, 2, 3, 1)),
        edges=(g((1,), dims=(0,)), g((1, 37), dims=(1, 0)), g((3, 0), dims=(1, 0))),
    ),
    view(
        torch.transpose,
        g((3, 37), dim0=0, dim1=1),
        g(IMAGE, dim0=-1, dim1=1),
        edges=(g((1,), dim0=0, dim1=0), g((1, 37), dim0=0, dim1=1), g((3, 0), dim0=0, dim1=1)),
    ),
    view(
        torch.Tensor.expand,
        g((37,), size=(3, 37)),
        g((3, 1, 19), size=(-1, 4, -1)),
        g(IMAGE, size=(2, *IMAGE)),
        edges=(g((1,), size=(2,)), g((), size=(37,)), g((1,), size=(0,))),
    ),
    view(
        torch.squeeze,
        g((1, 3, 37)),
        g((2, 1, 3, 7), dim=1),
        g((1, 3, 1, 7), dim=0),
        g((1, 3, 1, 7, 1), dim=(-1, 2)),
        g(IMAGE, dim=0),
        edges=(g((1,)), g(()), g((1, 0))),
    ),
    view(
        torch.unsqueeze,
        g((3, 37), dim=1),
        g((3, 37), dim=-2),
        g(IMAGE, dim=-1),
        edges=(g((1,), dim=0), g((), dim=0), g((0,), dim=1)),
    ),
    view(
        torch.narrow,
        g((67,), dim=0, start=3, length=37),
        g((3, 37), dim=-1, start=1, length=35),
        g((3, 37), dim=1, start=-20, length=19),
        g(IMAGE, dim=1, start=2, length=2),
        edges=(g((1,), dim=0, start=0, length=1), g((3, 37), dim=0, start=1, length=0)),
    ),
    view(
        torch.select,
        g((3, 37), dim=0, index=1),
        g(IMAGE, dim=1, index=-2),
        edges=(g((1,), dim=0, index=0), g((37, 3), dim=1, index=2), g((3, 0), dim=0, index=1)),
    ),
    join(
        torch.cat,
        JOINED,
        g((37,), (19,), (5,)),
        g((3, 37), (2, 37), (4, 37)),
        g((3, 19), (3, 37), (3, 2), dim=-1),
        g(IMAGE, (2, 4, 3, 7), (2, 6, 3, 7), dim=1),
        edges=(
            g((1,), (1,), (1,)),
            g((64,), (64,), (64,)),
            g((37,), (0,), (2,)),
            g((0,), (37,), (0,)),
            g((0,), (0,), (0,)),
            g((3, 19), (3, 0), (3, 2), dim=1),
        ),
    ),
    join(
        torch.stack,
        AS_EAGER,
        g(*[(37,)] * 3),
        g(*[(3, 37)] * 3, dim=-1),
        g(*[IMAGE] * 3, dim=1),
        edges=_TINY,
    ),
    copy(torch.clone, COPY),
    copy(torch.Tensor.contiguous, AS_EAGER, preserves=False),
    copy(torch.Tensor.to, CAST, forms=("TD",), arguments={"copy": (LEFT_OUT, True)}, every_cast=True),
    *(join(function, AS_EAGER, *_COLUMNS, edges=_TINY) for function in (torch.hstack, torch.column_stack)),
    join(torch.vstack, AS_EAGER, *_ROWS, edges=_TINY),
    join(torch.dstack, AS_EAGER, g(*[(37,)] * 3), g(*[(3, 37)] * 3), g(*[IMAGE] * 3), edges=_TINY),
    join(torch.block_diag, AS_EAGER, g((3, 19), (2, 5), (4, 4)), g((37,), (3, 2), (5,)), edges=_TINY, listed=False),
    moved(torch.Tensor.type_as, *_PAIRS, edges=_TINY_PAIRS, forms=("TT", "TZ"), dtypes=_LAST),
    moved(torch.ops.aten.copy, *_PAIRS, edges=_TINY_PAIRS, forms=("TT", "TZ"), dtypes=FIRST),
    any_shape(torch.fill, forms=("TS",), dtypes=FIRST, layout=COPY, recipes=METADATA),
    moved(torch.Tensor.item, g(()), edges=(g((1,)), g((1, 1)), g((1, 1, 1, 1))), around="{0}.new_full((), {call})"),
)
