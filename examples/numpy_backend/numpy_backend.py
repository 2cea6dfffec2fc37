"""A torch.compile back end that runs graphs on NumPy.

It leaves type promotion to NumPy, whose rules are not torch's, so it has real faults.
"""

import numpy as np
import torch

import dtconform

LOWERINGS = {
    "add": lambda x, y, alpha=1: np.add(x, y if alpha == 1 else np.multiply(y, alpha)),
    "eq": np.equal,
    "neg": np.negative,
    "sqrt": np.sqrt,
}


def _lowering(node):
    """Functions, methods, operators and ATen overloads all go by the op's name."""
    name = getattr(node.target, "__name__", node.target).partition(".")[0]
    if name not in LOWERINGS or "out" in node.kwargs:
        raise dtconform.Unsupported(f"no lowering for this call of {name}")
    return LOWERINGS[name]


def backend(graph_module, example_inputs):
    *nodes, output = graph_module.graph.nodes
    inputs = [node for node in nodes if node.op == "placeholder"]
    for node, example in zip(inputs, example_inputs, strict=True):
        if not isinstance(example, torch.Tensor) or example.requires_grad:
            raise dtconform.Unsupported(f"{node} is a dynamic size or needs a gradient")
    steps = [(node, _lowering(node)) for node in nodes if node.op != "placeholder"]

    def run(*tensors):
        arrays = {node: tensor.numpy() for node, tensor in zip(inputs, tensors, strict=True)}
        with np.errstate(all="ignore"):
            for node, function in steps:
                args, kwargs = torch.fx.map_arg((node.args, node.kwargs), arrays.get)
                arrays[node] = function(*args, **kwargs)
        return torch.fx.map_arg(output.args[0], lambda node: torch.from_numpy(np.asarray(arrays[node])))

    return run
