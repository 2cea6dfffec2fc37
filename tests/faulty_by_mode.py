"""A torch.compile back end with one fault for each form, mode and chain, none of which a plain call shows."""

import operator

import torch


class Faulty(torch.fx.Interpreter):
    def run(self, *inputs):
        sizes = [x for x in inputs if isinstance(x, int)]
        self.first_sizes = getattr(self, "first_sizes", sizes)
        self.resized = sizes != self.first_sizes
        return super().run(*inputs)

    def run_node(self, node):
        if node.target is torch.amp._enter_autocast:
            return torch.amp._enter_autocast("cpu", torch.bfloat16, False, None)
        args, _ = self.fetch_args_kwargs_from_env(node)
        first = node.args[0] if node.args else None
        if node.target is operator.sub and not isinstance(args[0], torch.Tensor):
            return args[1] - args[0]
        if node.op == "call_method" and node.target == "to" and first.op == "placeholder":
            return super().run_node(node).contiguous()
        if node.target is torch.sum and first.target is torch.neg:
            return -self.env[first.args[0]].sum()
        result = super().run_node(node)
        if node.target is torch.sin and result.requires_grad:
            result.register_hook(lambda gradient: 2 * gradient)
        if node.target is torch.sin and not args[0].dtype.is_floating_point and not result.is_complex():
            return result.float()
        return result * 0 if node.target is torch.sin and self.resized else result

    def placeholder(self, target, args, kwargs):
        value = super().placeholder(target, args, kwargs)
        return value.view(torch.int16) if getattr(value, "dtype", None) is torch.uint16 else value


def backend(graph_module, example_inputs):
    return Faulty(graph_module, garbage_collect_values=False).run
