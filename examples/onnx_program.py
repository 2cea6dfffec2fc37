"""A separate program for the `command` back end, which runs a model on ONNX's reference evaluator.

Run it from this folder:

    dtconform run --backend 'command[run=python onnx_program.py]' --op abs --profile quick
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

model, inputs, outputs = map(Path, sys.argv[1:])
tensors = [onnx.load_tensor(path) for path in inputs.glob("input_*.pb")]
try:
    evaluator = ReferenceEvaluator(onnx.load(model))
except NotImplementedError as error:
    print(error, file=sys.stderr)
    sys.exit(3)
results = evaluator.run(None, {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors})
for number, result in enumerate(results):
    onnx.save_tensor(onnx.numpy_helper.from_array(np.asarray(result)), outputs / f"output_{number}.pb")
