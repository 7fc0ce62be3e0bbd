"""As much of torch as the timing script uses."""

import numpy as np
import torch_npu

float16, bfloat16, float32 = np.float16, np.float16, np.float32


class Tensor:
    def __init__(self, array):
        self.array = array

    def to(self, dtype):
        return Tensor(self.array.astype(dtype))

    def float(self):
        return self.to(float32)

    def npu(self):
        return Tensor(self.array.copy())

    cpu = npu

    def t(self):
        return Tensor(self.array.T)

    def numpy(self):
        return self.array

    def numel(self):
        return self.array.size

    def element_size(self):
        return self.array.itemsize

    def sum(self):
        torch_npu.in_l2.clear()


from_numpy = Tensor


def ones(size, *, dtype, device):
    return Tensor(None)


def addmm(bias, a, b, *, out_dtype=None):
    def product():
        return (a.float().array @ b.float().array + (bias.array if bias else 0)).astype(
            out_dtype or a.array.dtype
        )

    if bias:
        torch_npu.cast_bias()
    return Tensor(torch_npu.launch(product, b))


def mm(a, b, *, out_dtype):
    return addmm(None, a, b, out_dtype=out_dtype)


def matmul(a, b):
    return addmm(None, a, b)
