"""As much of the CANNBot DSL as an exported kernel needs to be built. A plan's key is its baseM."""

from inspect import getclosurevars
from types import SimpleNamespace

import torch

dtypes = SimpleNamespace(float16=None, bfloat16=None, float32=None)
Tensor = TensorSpec = slice


def kernel(function):
    plan = getclosurevars(function).nonlocals

    def launch(a, b, bias, c):
        torch.launch_kernel(plan["baseM"], a, b, bias if plan["bias"] else None, c, plan["trans_b"])

    return [launch] * 64


def host(function):
    return function


def compile(function, *specs):
    return function
