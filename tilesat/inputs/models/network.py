"""The weights that one device holds, collected block by block."""

from dataclasses import dataclass, field, replace

from tilesat.costmodel.algebra import ceil_div
from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.models.config import Config
from tilesat.inputs.source import ModelOptions


class NotBuiltInError(InputError):
    """No built-in family describes the model, though transformers may."""


@dataclass(frozen=True)
class Routing:
    experts: int
    top_k: int

    def held(self, devices: int) -> int:
        """The most experts that one device holds, when this many devices divide them."""
        if devices > self.experts:
            raise InputError(f"--ep {devices}: the model has only {self.experts} experts in a layer")
        return ceil_div(self.experts, devices)

    def spread(self, tokens: int, devices: int = 1) -> tuple[int, int]:
        """How many of that device's experts are reached, and their total rows, if tokens pick at random."""
        held = self.held(devices)
        visits = ceil_div(tokens * self.top_k * held, self.experts)
        chance_of_none = (1 - self.top_k / self.experts) ** tokens
        return max(round(held * (1 - chance_of_none)), 1), visits


@dataclass(frozen=True)
class Weight:
    """The W of y[m,n] = x[m,k] @ W, used `count` times in a forward pass."""

    name: str
    k: int
    n: int
    count: int
    bias: bool = False
    stored_nk: bool = True
    routing: Routing | None = None
    is_head: bool = False
    # A pooler or classifier sees one row of each sequence, not every token.
    per_sequence: bool = False
    # Only a traced forward pass fills the remaining fields. This is the rows of x, if not the token count.
    rows: int | None = None
    # Matrices side by side in one call, each with its own rows.
    batch: int = 1
    # How many distinct weights the `count` uses share.
    matrices: int | None = None
    # The types of x and W, as torch names them.
    dtypes: tuple[str, str] | None = None


@dataclass
class Network:
    config: Config
    options: ModelOptions
    weights: list[Weight] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, *weights: Weight) -> None:
        self.weights.extend(weight for weight in weights if weight.count)

    def add_parallel(self, fused_name: str, *weights: Weight, always_fused: bool = False) -> None:
        """Add weights that read the same input, side by side as one where they are fused."""
        if always_fused or self.options.fuse:
            self.add(replace(weights[0], name=fused_name, n=sum(weight.n for weight in weights)))
        else:
            self.add(*weights)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def split_heads(self, heads: int, kind: str = "attention") -> int:
        devices = self.options.tp
        if heads % devices:
            raise InputError(f"--tp {devices}: {heads} {kind} heads do not divide among {devices} devices")
        return heads // devices

    def split_kv_heads(self, heads: int) -> int:
        devices = self.options.tp
        if heads < devices and devices % heads == 0:
            self.note(f"each KV head ({heads} in all) is replicated on {devices // heads} devices")
            return 1
        return self.split_heads(heads, "KV")

    @property
    def expert_slices(self) -> int:
        """The number of devices that split each expert's width, which is `tp` divided by `ep`."""
        tp, ep = self.options.tp, self.options.ep or 1
        if max(tp, ep) % min(tp, ep):
            raise InputError(f"--tp {tp} and --ep {ep} use the same devices, so one must divide the other")
        return max(1, tp // ep)

    def split_width(self, width: int, devices: int | None = None) -> int:
        devices = devices or self.options.tp
        share = -(-width // devices)
        if width % devices:
            self.note(
                f"a width of {width} does not divide by {devices}: the largest share, {share}, is listed"
            )
        return share
