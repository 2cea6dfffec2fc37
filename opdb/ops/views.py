"""Further views: slices, splits, broadcasts and the parts of complex numbers."""

import torch

from dtconform.opdb.families.movement import FRESH, IMAGE, PARTS, TO_COMPLEX, any_shape, join, moved, view
from dtconform.opdb.inputs import geometry as g
from dtconform.opdb.recipes import MOVED
from dtconform.reference.dtypes import Category
from dtconform.reference.layouts import AS_EAGER, CONTIGUOUS
from dtconform.reference.typing_rules import EACH, SAME_DTYPE, TO_REAL, DtypeRule, computing_in

_COMPLEX = computing_in("complex", Category.COMPLEX)
_OWN = DtypeRule("each operand's own", returns=lambda computed, call: tuple(o.dtype for o in call.given), several=True)

OPS = (
    any_shape(torch.ops.aten.alias, is_view=True),
    any_shape(torch.real, dtypes=TO_REAL, is_view=True),
    *(any_shape(f, dtypes=TO_REAL, accepts=_COMPLEX, is_view=True) for f in (torch.imag, torch.view_as_real)),
    view(
        torch.view_as_complex,
        g((37, 2)),
        g((3, 19, 2)),
        edges=(g((2,)), g((0, 2))),
        passing=FRESH,
        dtypes=TO_COMPLEX,
        accepts=PARTS,
    ),
    view(torch.t, g((3, 37)), g((37,)), edges=(g(()), g((1, 37)), g((3, 0)))),
    view(
        torch.movedim,
        g((2, 3, 19), source=0, destination=-1),
        g(IMAGE, source=(1, 2), destination=(3, 0)),
        edges=(g((1,), source=0, destination=0), g((3, 0), source=0, destination=1)),
    ),
    view(
        torch.unflatten,
        g((3, 36), dim=1, sizes=(4, 9)),
        g((2, 6, 3, 7), dim=1, sizes=(-1, 2)),
        edges=(g((1,), dim=0, sizes=(1, 1)), g((3, 0), dim=1, sizes=(0, 2))),
    ),
    view(
        torch.diagonal,
        g((19, 19)),
        g((5, 37), offset=2),
        g(IMAGE, offset=-1, dim1=1, dim2=-1),
        edges=(g((1, 1)), g((3, 3), offset=3)),
    ),
    view(
        torch.ops.aten.slice.Tensor,
        g((67,), start=3, end=40),
        g((3, 37), dim=1, start=1, step=2),
        g(IMAGE, dim=-1, start=-5, end=-1),
        edges=(g((1,)), g((37,), start=-99, end=99), g((37,), start=9, end=5), g((3, 0), dim=1, step=3)),
    ),
    view(
        torch.Tensor.unfold,
        g((67,), dimension=0, size=5, step=2),
        g(IMAGE, dimension=-1, size=2, step=3),
        edges=(
            g((1,), dimension=0, size=1, step=1),
            g((3, 37), dimension=1, size=37, step=1),
            g((0, 3), dimension=1, size=2, step=1),
        ),
        name="Tensor.unfold",
    ),
    view(
        torch.broadcast_to,
        g((37,), size=(3, 37)),
        g((2, 1, 3, 7), size=IMAGE),
        edges=(g((1,), size=(2,)), g((), size=(37,)), g((1,), size=(0,))),
    ),
    view(
        torch.as_strided,
        g((67,), size=(5, 19), stride=(7, 2)),
        g((3, 37), size=(37, 2), stride=(1, 37), storage_offset=3),
        g(IMAGE, size=(3, 37), stride=(0, 5)),
        edges=(g((1,), size=(), stride=()), g((37,), size=(0, 3), stride=(3, 1))),
        passing=FRESH,
    ),
    # It never grows, not even at a smaller batch, since new elements are uninitialised.
    moved(
        torch.ops.aten.resize_,
        g((2, 37), size=(37, 2)),
        g((2, 3, 19), size=(37,)),
        g(IMAGE, size=(2, 3, 5, 7)),
        edges=(g((1,), size=()), g((37,), size=(0,))),
        passing=FRESH,
        layout=CONTIGUOUS,
    ),
    view(
        torch.split,
        g((67,), split_size_or_sections=19),
        g(IMAGE, split_size_or_sections=(2, 3), dim=1),
        edges=(g((1,), split_size_or_sections=2), g((3, 0), split_size_or_sections=2)),
        passing="{0}, {split_size_or_sections}",
        dtypes=EACH,
    ),
    view(
        torch.split_with_sizes,
        g((67,), split_sizes=(37, 30)),
        g(IMAGE, split_sizes=(1, 4, 2), dim=-1),
        edges=(g((1,), split_sizes=(1,)), g((3, 37), split_sizes=(0, 37), dim=1)),
        dtypes=EACH,
    ),
    view(
        torch.chunk,
        g((3, 37), chunks=3, dim=1),
        g(IMAGE, chunks=4, dim=1),
        edges=(g((1,), chunks=2), g((67,), chunks=2), g((0,), chunks=2)),
        dtypes=EACH,
    ),
    view(
        torch.tensor_split,
        g((67,), sections=3),
        g(IMAGE, indices=(1, 4), dim=-1),
        edges=(g((1,), sections=2), g((37,), indices=(9, 99))),
        dtypes=EACH,
    ),
    view(torch.unbind, g((37, 3), dim=1), g(IMAGE, dim=-2), edges=(g((1,)), g((3, 37)), g((2, 0))), dtypes=EACH),
    join(
        torch.meshgrid,
        AS_EAGER,
        g((5,), (19,), (3,), indexing="ij"),
        g((19,), (5,), (2,), indexing="xy"),
        edges=(g((1,), (), (1,), indexing="ij"), g((3,), (0,), (2,), indexing="ij")),
        dtypes=EACH,
        accepts=SAME_DTYPE,
        is_view=True,
        recipes=MOVED,
    ),
    join(
        torch.broadcast_tensors,
        AS_EAGER,
        g((3, 1), (37,), (2, 1, 1)),
        g(IMAGE, (5, 1, 1), (7,)),
        edges=(g((1,), (), (1,)), g((3, 1), (0,), (1,))),
        listed=False,
        dtypes=_OWN,
        widens=False,
        is_view=True,
        recipes=MOVED,
    ),
)
