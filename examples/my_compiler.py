"""A torch.compile back end with one fault: it compares float16 with integers in float32.

Run it from this folder:

    dtconform run --backend my_compiler:backend --op eq --op add
"""

import torch


class Interpreter(torch.fx.Interpreter):
    def call_function(self, target, args, kwargs):
        tensors = [a for a in args if isinstance(a, torch.Tensor)]
        if target is torch.eq and len(tensors) == 2 and not all(t.is_floating_point() for t in tensors):
            args = [t.float() if t.dtype == torch.float16 else t for t in tensors]
        return target(*args, **kwargs)


def backend(graph_module, example_inputs):
    return Interpreter(graph_module).run
