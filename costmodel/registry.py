"""The targets that tilesat knows. A new one is added here."""

from tilesat.costmodel.ascend.target import AscendTarget
from tilesat.costmodel.cooperative.target import CooperativeTarget
from tilesat.costmodel.target import Target
from tilesat.costmodel.ttnn.target import TtnnTarget
from tilesat.hwprofiles.errors import unknown

TARGETS: tuple[Target, ...] = (AscendTarget(), CooperativeTarget(), TtnnTarget())
_TARGET_OF_KERNEL = {kernel: target for target in TARGETS for kernel in target.kernels}


def target_for(kernel: str) -> Target:
    if kernel not in _TARGET_OF_KERNEL:
        raise unknown("kernel", kernel, _TARGET_OF_KERNEL)
    return _TARGET_OF_KERNEL[kernel]
