import torch


def test_standard_deviation(dtconform_check):
    dtconform_check(lambda variance: (variance + 1e-5).sqrt(), torch.linspace(0, 3, 37))


def test_shifted_positions(dtconform_check):
    dtconform_check(lambda x: x + 0.5, torch.arange(8))
