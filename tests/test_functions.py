"""Verdicts on whole functions, which `check` reaches through their ATen ops."""

import pytest
import torch
import torch.nn.functional as F
from helpers import verdict_on

from dtconform.opdb.profiles import fixed_cases
from dtconform.opdb.registry import find_op

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

generator = torch.Generator().manual_seed(0)
A, B, C = (torch.randn(512, generator=generator) for _ in range(3))
HALVES = A.half(), B.half(), C.half()
BRAINS = A.bfloat16(), B.bfloat16(), C.bfloat16()


def widened(fn):
    return lambda *inputs: fn(*(x.float() for x in inputs)).to(inputs[0].dtype)


def fused(a, b, c):
    return a * b + c


def layers(x):
    for _ in range(12):
        x = (x * 1.3).tanh() + x.flip(0)
    return x


def in_place(x):
    x[::2].mul_(3).add_(1)
    return x.sum()


RIGHT = {
    "wide intermediates": ((fused, *BRAINS), widened(fused)),
    "some wide, some rounded": (
        (lambda a, b, c: (a * b + c) * a - b, *BRAINS),
        lambda a, b, c: (((a * b).float() + c) * a - b).bfloat16(),
    ),
    "many intermediates": ((layers, BRAINS[0]), widened(layers)),
    "no overflow in between": ((lambda x: x * x / x, torch.tensor([300.0]).half()), lambda x: x.clone()),
    "another order of summation": (
        (torch.sum, torch.tensor([1e8, 1.0, -1e8, 1.0] * 8)),
        lambda x: x.double().sum().float(),
    ),
    "other tied indices": ((lambda x: x.topk(2).indices, torch.ones(5)), lambda x: torch.tensor([4, 0])),
    "a tie that only rounding makes": (
        (lambda x: x.bfloat16().argmax(1).float(), torch.tensor([[1.001, 1.0], [0, 1], [1, 0]])),
        lambda x: torch.tensor([1.0, 1, 0]),
    ),
    "a last bit, widened": (
        (lambda x: x.atan().double(), A + 1000),
        lambda x: x.atan().nextafter(x * 0).double(),
    ),
    "an overflow in another order, then saturation": (
        (lambda x: x.sum(1).sigmoid(), torch.tensor([[3e38, -3e38, 3e38, -3e38], [1, 2, 3, 4], [0, 1, 0, 1]])),
        lambda x: (x[:, ::2].sum(1) + x[:, 1::2].sum(1)).sigmoid(),
    ),
    "the other zero": (
        (torch.minimum, torch.tensor([-0.0]), torch.tensor([0.0])),
        lambda a, b: -torch.minimum(a, b),
    ),
    "an undefined cast among defined ones": (
        (lambda x: x.long() + 1, torch.tensor([1e30, 2.0, 3.0])),
        lambda x: torch.tensor([77, 3, 4]),
    ),
    "complex": (
        (lambda z: (z.exp() * z.conj()).real, torch.complex(A, B)),
        lambda z: (z.cdouble().exp() * z.conj()).cfloat().real,
    ),
    "in place": ((in_place, A), lambda x: x[::2].copy_(x[::2].double() * 3 + 1).sum() + x[1::2].sum()),
    "normalisation": (
        (lambda x: F.layer_norm(x, (512,)), A + 30),
        lambda x: (x - x.mean()) / (x.var(correction=0) + 1e-5).sqrt(),
    ),
    "gradients": (
        (lambda x: x.softmax(0), A.clone().requires_grad_()),
        lambda x: x.exp() / x.exp().sum(),
    ),
}

WRONG = {
    "a small error": ((fused, A, B, C), lambda a, b, c: a * b + c * 1.001, "value"),
    "a small error, widened": ((lambda x: x.atan().double(), A + 1000), lambda x: x.atan().double() + 1e-4, "value"),
    "a wrong step among many": ((layers, BRAINS[0]), lambda x: -layers(x), "value"),
    "float32 in half precision": (
        (fused, A, B, C),
        lambda *x: fused(*(t.half() for t in x)).float(),
        "value",
    ),
    "promotion skipped": (
        (torch.eq, torch.tensor([2048.0]).half(), torch.tensor([2049], dtype=torch.int32)),
        lambda a, b: a.float() == b,
        "value",
    ),
    "promotion skipped in an op that torch does not tag as pointwise": (
        (lambda a, b: torch.rsub(a, b) * 1, torch.tensor([2049], dtype=torch.int32), torch.tensor([2048.0]).half()),
        lambda a, b: (b.float() - a).half(),
        "value",
    ),
    "a float8 cast dropped": ((lambda x: x.to(torch.float8_e4m3fn).float(), A), torch.clone, "value"),
    "a quotient rounded first": (
        (torch.floor_divide, torch.tensor([2.0]), torch.tensor([0.2])),
        lambda a, b: (a / b).floor(),
        "value",
    ),
    "an index that is not tied": (
        (lambda x: x.topk(2).indices, torch.tensor([1.0, 1.0, 1.0, 0.0])),
        lambda x: torch.tensor([0, 3]),
        "value",
    ),
    "one tied index twice": (
        (lambda x: x.topk(2).indices, torch.ones(5)),
        lambda x: torch.tensor([3, 3]),
        "value",
    ),
    "a defined cast beside an undefined one": (
        (lambda x: x.long(), torch.tensor([1e30, 2.0, 3.0])),
        lambda x: torch.tensor([77, 2, 4]),
        "value",
    ),
    "a wrong gradient": (
        (lambda x: x * x, A.clone().requires_grad_()),
        lambda x: x * x.detach(),
        "value",
    ),
    "a gradient where eager's is zeros without memory": (
        (torch.sgn, BRAINS[0].clone().requires_grad_()),
        lambda x: x.sgn() + (x - x.detach()),
        "value",
    ),
    "a 0-d half times float8": (
        (torch.mul, torch.tensor(2.0).half(), A.to(torch.float8_e5m2)),
        lambda x, y: y,
        "value",
    ),
    "an in-place op left out": ((in_place, A), lambda x: in_place(x.clone()), "mutation"),
}


@pytest.mark.parametrize("name", RIGHT)
def test_right_answers_pass(name):
    verdict = verdict_on(*RIGHT[name])
    assert verdict.status == "pass", verdict


@pytest.mark.parametrize("name", WRONG)
def test_wrong_answers_do_not(name):
    subject, instead, kind = WRONG[name]
    verdict = verdict_on(subject, instead)
    assert (verdict.status, verdict.kind) == ("mismatch", kind), verdict


@pytest.mark.parametrize("fn", [torch.rand_like, lambda x: F.dropout(x) + 1, lambda x: torch.empty_like(x).abs()])
def test_unpredictable_values_neither_pass_nor_fail(fn):
    assert verdict_on((fn, A), lambda x: x + 5).status == "inconclusive"
    assert verdict_on((fn, A), lambda x: x.half()).kind == "dtype"


def test_a_product_that_overflows_in_eager_alone_is_not_charged_after_an_untagged_activation():
    chain = next(c for c in fixed_cases(find_op("mm"), "full") if repr(c).startswith("hardswish(mm(float32"))
    assert verdict_on(chain, lambda a, b: F.hardswish((a.double() @ b.double()).float())).status == "pass"


def test_the_callers_tensors_are_left_alone():
    given = A.clone()
    verdict_on((in_place, given), in_place)
    assert torch.equal(given, A)
