"""Ops that move values: views, joins, copies and casts."""

from collections.abc import Callable
from typing import Any

from dtconform.opdb.entry import Op
from dtconform.opdb.families.pointwise import EDGE_SHAPES, USUAL_SHAPES
from dtconform.opdb.inputs import Geometry, Inputs, geometry
from dtconform.opdb.recipes import MOVED
from dtconform.reference.accuracy import Accuracy
from dtconform.reference.layouts import AS_EAGER, LayoutRule
from dtconform.reference.typing_rules import ANY, PROMOTE


def _moving(function: Callable[..., Any], inputs: Inputs, layout: LayoutRule, **facts: Any) -> Op:
    rules = {"accepts": ANY, "dtypes": PROMOTE, "accuracy": Accuracy.EXACT, **facts}
    return Op(function=function, inputs=inputs, layout=layout, **rules)


def view(function: Callable[..., Any], *usual: Geometry, edges: tuple[Geometry, ...]) -> Op:
    inputs = Inputs(forms=("T",), usual=usual, edges=edges, resizable=False)
    return _moving(function, inputs, AS_EAGER, is_view=True, recipes=MOVED)


def join(function: Callable[..., Any], layout: LayoutRule, *usual: Geometry, edges: tuple[Geometry, ...]) -> Op:
    """An op on a list of tensors. Each geometry has three shapes, of which a form may use fewer."""
    return _moving(function, Inputs(forms=("TT", "TTT", "T"), usual=usual, edges=edges, listed=True), layout)


def copy(function: Callable[..., Any], layout: LayoutRule, forms: tuple[str, ...] = ("T",), **options: Any) -> Op:
    """An op that takes a memory format."""
    formats = (
        geometry((3, 37), memory_format="contiguous_format"),
        geometry((2, 5, 3, 7), memory_format="channels_last"),
        geometry((2, 5, 2, 3, 4), memory_format="channels_last_3d"),
        geometry((2, 5, 3, 7), memory_format="preserve_format"),
    )
    usual = (*map(geometry, USUAL_SHAPES), *formats)
    edges = tuple(map(geometry, (*EDGE_SHAPES, ())))
    return _moving(function, Inputs(forms=forms, usual=usual, edges=edges, elementwise=True, **options), layout)
