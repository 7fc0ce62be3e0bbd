"""As much of torch as the timing script uses."""

import numpy as np
import stand_in
import torch_npu

float16, bfloat16, float32 = np.float16, np.float16, np.float32
int8, int32 = np.int8, np.int32


class Tensor:
    def __init__(self, array):
        self.array = array

    @property
    def shape(self):
        return self.array.shape

    @property
    def dtype(self):
        return self.array.dtype

    device = "npu"

    def contiguous(self):
        return self

    def new_empty(self, shape, *, dtype):
        return Tensor(np.empty(shape, dtype))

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


def launch_kernel(key, a, b, bias, c, trans_b):
    """What a kernel of the user's own does."""

    def product():
        right = b.float().array
        return a.float().array @ (right.swapaxes(-1, -2) if trans_b else right) + (bias.array if bias else 0)

    c.array[...], time_us = stand_in.run(key, product)
    torch_npu.record("kernel", time_us)


def mm(a, b, *, out_dtype):
    return addmm(None, a, b, out_dtype=out_dtype)


def matmul(a, b):
    return addmm(None, a, b)
