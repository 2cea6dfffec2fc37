import torch


def test_hypotenuse(dtconform_check):
    dtconform_check(lambda x, y: (x * x + y * y).sqrt(), torch.linspace(-3, 3, 37), torch.tensor(2.0))


def test_masked_activations(dtconform_check):
    activations, mask = torch.linspace(-3, 3, 8, dtype=torch.float16), torch.tensor([0, 1] * 4)
    dtconform_check(lambda x, keep: x * keep, activations, mask)
