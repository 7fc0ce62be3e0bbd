"""The MultiCore kernel has one plan, so its model holds only the rules."""

from tilesat.costmodel.ttnn.plan import Kind
from tilesat.solver.engine.model import Domains, PlanModel


class Model(PlanModel):
    bounding_order = ("config_kind",)

    def domains(self) -> Domains:
        return {"config_kind": [int(Kind.MULTI_CORE)]}
