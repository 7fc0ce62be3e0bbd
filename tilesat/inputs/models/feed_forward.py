"""The projections of dense and mixture-of-experts feed-forward blocks."""

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.models.network import Network, Routing, Weight


def gated_mlp(
    net: Network,
    count: int,
    *,
    prefix: str = "mlp",
    width: int | None = None,
    bias: bool = False,
    always_fused: bool = False,
) -> None:
    if not count:
        return
    hidden = net.config.hidden
    share = net.split_width(width or net.config.size("intermediate_size"))
    net.add_parallel(
        f"{prefix}.gate_up_proj",
        Weight(f"{prefix}.gate_proj", hidden, share, count, bias),
        Weight(f"{prefix}.up_proj", hidden, share, count, bias),
        always_fused=always_fused,
    )
    net.add(Weight(f"{prefix}.down_proj", share, hidden, count, bias))


def plain_mlp(
    net: Network, names: tuple[str, str], width: int, *, bias: bool = True, stored_nk: bool = True
) -> None:
    hidden, count, share = net.config.hidden, net.config.layers, net.split_width(width)
    net.add(
        Weight(names[0], hidden, share, count, bias, stored_nk),
        Weight(names[1], share, hidden, count, bias, stored_nk),
    )


def routed_experts(
    net: Network,
    count: int,
    width_key: str,
    *,
    prefix: str = "mlp",
    router: str = "gate",
    bias: bool = False,
    stored_nk: bool = True,
) -> None:
    """A router, which every device holds whole, and a bank of experts with gate and up fused."""
    if not count:
        return
    config, hidden = net.config, net.config.hidden
    routing = Routing(config.size("num_experts"), config.size("num_experts_per_tok"))
    if routing.top_k > routing.experts:
        raise InputError(f"num_experts_per_tok is {routing.top_k}, but there are {routing.experts} experts")
    share = net.split_width(config.size(width_key), net.expert_slices)
    net.add(
        Weight(f"{prefix}.{router}", hidden, routing.experts, count, bias),
        Weight(f"{prefix}.experts.gate_up_proj", hidden, 2 * share, count, bias, stored_nk, routing),
        Weight(f"{prefix}.experts.down_proj", share, hidden, count, bias, stored_nk, routing),
    )
    if net.options.tp > 1 and net.expert_slices == net.options.tp:
        net.note("every device holds a slice of every expert (no expert parallelism; see --ep)")
    elif net.expert_slices > 1:
        net.note(f"each expert's width is cut over {net.expert_slices} devices")
