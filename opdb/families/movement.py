"""Ops that move values: views, joins, copies and casts."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

from dtconform.opdb.entry import Op
from dtconform.opdb.families.pointwise import EDGE_SHAPES, USUAL_SHAPES
from dtconform.opdb.inputs import Geometry, Inputs, geometry
from dtconform.opdb.recipes import MOVED, RECIPES
from dtconform.reference import dtypes as dt
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import AS_EAGER, LayoutRule
from dtconform.reference.typing_rules import ANY, PROMOTE, Accepts, DtypeRule

IMAGE = (2, 5, 3, 7)
FRESH = "{0}.clone(memory_format=torch.contiguous_format)"
"""The operand of an op that reads storage, and so would mean something else in each layout."""

TO_COMPLEX = DtypeRule("real to complex", returns=lambda computed, call: (computed.complex,))
TO_INT64 = DtypeRule("int64", returns=lambda computed, call: (dt.INT64,))
PARTS = Accepts("a float that has a complex type", lambda call, computed: computed is computed.complex.real)

_FORMATS = (
    geometry((3, 37), memory_format="contiguous_format"),
    geometry(IMAGE, memory_format="channels_last"),
    geometry((2, 5, 2, 3, 4), memory_format="channels_last_3d"),
    geometry(IMAGE, memory_format="preserve_format"),
)
_OF_INPUTS = frozenset(field.name for field in fields(Inputs))


def moved(function: Callable[..., Any], *usual: Geometry, **facts: Any) -> Op:
    """An op with geometries of its own. `facts` are fields of `Inputs` and of `Op`."""
    described = {name: facts.pop(name) for name in _OF_INPUTS & facts.keys()}
    inputs = Inputs(usual=usual, **{"forms": ("T",), "resizable": False, **described})
    rules = {"accepts": ANY, "dtypes": PROMOTE, "layout": AS_EAGER, "accuracy": Accuracy.EXACT, "recipes": MOVED}
    return Op(function=function, inputs=inputs, **{**rules, **facts})


def view(function: Callable[..., Any], *usual: Geometry, **facts: Any) -> Op:
    return moved(function, *usual, is_view=True, **facts)


def join(function: Callable[..., Any], layout: LayoutRule, *usual: Geometry, **facts: Any) -> Op:
    """An op on a list of tensors. Each geometry has three shapes, of which a form may use fewer."""
    listed = {"forms": ("TT", "TTT", "T"), "listed": True, "resizable": True, "recipes": tuple(RECIPES)}
    return moved(function, *usual, layout=layout, **{**listed, **facts})


def copy(function: Callable[..., Any], layout: LayoutRule, preserves: bool = True, **facts: Any) -> Op:
    """An op that takes a memory format, which may be `preserve_format` if it `preserves`."""
    usual = (*map(geometry, USUAL_SHAPES), *_FORMATS[: None if preserves else -1])
    edges = tuple(map(geometry, (*EDGE_SHAPES, ())))
    whole = {"edges": edges, "elementwise": True, "resizable": True, "recipes": tuple(RECIPES)}
    return moved(function, *usual, layout=layout, **{**whole, **facts})


def any_shape(function: Callable[..., Any], **facts: Any) -> Op:
    """An op that takes one tensor of any shape, and no argument that depends on it."""
    edges = tuple(map(geometry, ((1,), (), (1, 37), (0,), (3, 0))))
    return moved(function, *map(geometry, USUAL_SHAPES), **{"edges": edges, "resizable": True, **facts})
