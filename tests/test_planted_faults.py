"""The planted faults are real, dtconform finds a sample of them, and it leaves correct back ends alone."""

import pytest
import torch
from planted import CORRECT, FAULTS
from planted.harness import BrokenPlant, PlantedBackend, category, on_separate_ops
from planted.observe import differences, observe_witness, same_bits
from planted.testers import run_dtconform

PLANTS = {plant.name: plant for plant in FAULTS + CORRECT}
SELECTION = {"profile": "ci", "dtypes": ["bool", "int64", "float16", "float32"], "jobs": 1}
# A guard against regressions, chosen among the faults that this selection finds. The benchmark is the measure.
SAMPLED_FAULTS = [
    "int64_becomes_double",
    "log1p_adds_one_first",
    "half_sum_accumulates_in_half",
    "half_relu_zeroes_nan",
    "second_operand_decides_the_order",
    "integer_floor_returns_its_input",
    "maximum_is_subtracted_in_place",
    "keepdim_needs_a_dim",
    "half_is_widened_to_match",
    "two_masks_do_not_build",
]
SAMPLED_CORRECT = ["reversed_sum", "exp_through_exp2", "last_of_tied_indices", "other_strides_on_single_rows"]


def same_numbers(a, b):
    """Only the bits of a NaN may differ."""
    return torch.equal(a.isnan(), b.isnan()) and same_bits(a[~a.isnan()], b[~b.isnan()])


def test_names_are_unique():
    assert len(PLANTS) == len(FAULTS) + len(CORRECT)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda plant: plant.name)
def test_witness_shows_the_fault_and_nothing_else(fault):
    kinds = differences(*observe_witness(fault), same_numbers)
    assert kinds
    assert kinds <= fault.kinds


@pytest.mark.parametrize("plant", CORRECT, ids=lambda plant: plant.name)
def test_correct_back_end_keeps_all_but_the_values(plant):
    eager, actual = observe_witness(plant)
    assert eager.outputs
    assert differences(eager, actual, same_bits) <= {"value"}
    if plant.category != "undefined results":
        for a, b in zip(eager.outputs, actual.outputs, strict=True):
            assert (a - b).abs().max() <= 64 * torch.finfo(a.dtype).eps * a.abs().max()


@pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="eager's last bits vary by CPU"
)
@pytest.mark.parametrize("plant", CORRECT, ids=lambda plant: plant.name)
def test_correct_back_end_is_not_just_eager(plant):
    eager, actual = observe_witness(plant)
    pairs = zip(eager.outputs, actual.outputs, strict=True)
    assert any(not same_bits(a, b) or a.stride() != b.stride() for a, b in pairs)


def test_accident_in_a_wrapper_is_told_from_an_invalid_call():
    plant = category("test", "value")("neg", None)(lambda op, x: x.no_such_method())
    with pytest.raises(BrokenPlant):
        plant(torch.neg, torch.ones(1))
    with pytest.raises(RuntimeError, match="bool tensor"):
        plant(torch.neg, torch.ones(1, dtype=torch.bool))


def test_groups_hold_every_plant_once_and_share_no_op():
    groups = on_separate_ops(FAULTS)
    assert sorted(plant.name for group in groups for plant in group) == sorted(f.name for f in FAULTS)
    for group in groups:
        assert len(PlantedBackend(group).plants) == sum(len(plant.ops) for plant in group)


def test_sampled_faults_are_found_with_their_kinds_only():
    reports = run_dtconform([PLANTS[name] for name in SAMPLED_FAULTS], **SELECTION)
    assert {name: (set(reported.kinds), reported.broken) for name, reported in reports.items()} == {
        name: (PLANTS[name].kinds, "") for name in SAMPLED_FAULTS
    }


def test_sampled_correct_back_ends_are_not_flagged():
    reports = run_dtconform([PLANTS[name] for name in SAMPLED_CORRECT], **SELECTION)
    for name in SAMPLED_CORRECT:
        assert reports[name].cases
        assert (reports[name].kinds, reports[name].broken) == ({}, "")
