"""The layers of each family of Llama-like decoders, dense or with experts."""

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.models.attention import gated_delta_net, grouped_query, indexer, latent
from tilesat.inputs.models.config import Config
from tilesat.inputs.models.feed_forward import gated_mlp, routed_experts
from tilesat.inputs.models.network import Network, NotBuiltInError, Weight


def llama(net: Network) -> None:
    _attention_with_optional_bias(net, net.config.layers)
    gated_mlp(net, net.config.layers, bias=net.config.flag("mlp_bias"))


def mistral(net: Network) -> None:
    grouped_query(net, net.config.layers)
    gated_mlp(net, net.config.layers)


def phi3(net: Network) -> None:
    grouped_query(net, net.config.layers, always_fused=True)
    gated_mlp(net, net.config.layers, always_fused=True)


def qwen2(net: Network) -> None:
    grouped_query(net, net.config.layers, qkv_bias=True)
    gated_mlp(net, net.config.layers)


def mixtral(net: Network) -> None:
    grouped_query(net, net.config.layers)
    routed_experts(net, net.config.layers, "intermediate_size")


def gpt_oss(net: Network) -> None:
    _attention_with_optional_bias(net, net.config.layers)
    routed_experts(net, net.config.layers, "intermediate_size", router="router", bias=True, stored_nk=False)


def llama4(net: Network) -> None:
    config, layers = net.config, net.config.layers
    listed = config.layer_indices("moe_layers")
    if listed is None:
        sparse = layers // config.size("interleave_moe_layer_step")
    else:
        sparse = sum(index < layers for index in listed)
    _attention_with_optional_bias(net, layers)
    if sparse < layers:
        gated_mlp(net, layers - sparse, prefix="feed_forward", width=config.size("intermediate_size_mlp"))
    routed_experts(net, sparse, "intermediate_size", prefix="feed_forward", router="router", stored_nk=False)
    gated_mlp(net, sparse, prefix="feed_forward.shared_expert")


def deepseek(net: Network) -> None:
    latent(net, net.config.layers)
    _dense_layers_then_experts(net)


def deepseek_sparse(net: Network) -> None:
    latent(net, net.config.layers)
    indexer(net, _indexed_layers(net.config))
    _dense_layers_then_experts(net, net.config.layers_of_kind("mlp_layer_types", "dense", "sparse"))


def glm4_moe(net: Network) -> None:
    grouped_query(net, net.config.layers, qkv_bias=net.config.flag("attention_bias"))
    _dense_layers_then_experts(net)


def qwen2_moe(net: Network) -> None:
    grouped_query(net, net.config.layers, qkv_bias=net.config.flag("qkv_bias"))
    _gated_shared_expert(net, _interleaved_experts(net))


def qwen3_moe(net: Network) -> None:
    _attention_with_optional_bias(net, net.config.layers)
    _interleaved_experts(net)


def qwen3_next(net: Network) -> None:
    _hybrid_attention(net, packed=True)
    _gated_shared_expert(net, _interleaved_experts(net))


def qwen3_5(net: Network) -> None:
    _hybrid_attention(net, packed=False)
    gated_mlp(net, net.config.layers)


def qwen3_5_moe(net: Network) -> None:
    _hybrid_attention(net, packed=False)
    routed_experts(net, net.config.layers, "moe_intermediate_size")
    _gated_shared_expert(net, net.config.layers)


def _attention_with_optional_bias(net: Network, count: int, *, gated: bool = False) -> None:
    bias = net.config.flag("attention_bias")
    grouped_query(net, count, qkv_bias=bias, out_bias=bias, gated=gated)


def _hybrid_attention(net: Network, *, packed: bool) -> None:
    config, layers = net.config, net.config.layers
    full = config.layers_of_kind("layer_types", "full_attention", "linear_attention")
    if full is None:
        full = layers // config.size("full_attention_interval")
    if full < layers:
        gated_delta_net(net, layers - full, packed=packed)
    if full:
        _attention_with_optional_bias(net, full, gated=True)


def _indexed_layers(config: Config) -> int:
    """The layers with an indexer of their own. In GLM, the others reuse an earlier layer's choice."""
    if (listed := config.layers_of_kind("indexer_types", "full", "shared")) is not None:
        return listed
    if config.values.get("index_topk_pattern") is not None:
        raise NotBuiltInError("index_topk_pattern is not built in")
    step = config.optional_size("index_topk_freq", 0) or 1
    offset = config.size("index_skip_topk_offset", 0) if step > 1 else 0
    return sum(max(layer - offset + 1, 0) % step == 0 for layer in range(config.layers))


def _dense_layers_then_experts(net: Network, dense: int | None = None) -> None:
    config, bias = net.config, net.config.flag("mlp_bias")
    if config.optional_size("moe_layer_freq") not in (None, 1):
        raise InputError("moe_layer_freq must be 1: implementations disagree on what other values mean")
    if dense is None:
        dense = min(config.layers, config.size("first_k_dense_replace", 0))
    sparse = config.layers - dense
    gated_mlp(net, dense, bias=bias)
    routed_experts(net, sparse, "moe_intermediate_size")
    if sparse and (shared := config.optional_size("n_shared_experts", 0)):
        width = shared * config.size("moe_intermediate_size")
        gated_mlp(net, sparse, prefix="mlp.shared_experts", width=width, bias=bias)


def _interleaved_experts(net: Network) -> int:
    """Add Qwen's mix of dense and sparse layers, and return how many are sparse."""
    config = net.config
    step, dense_only = config.size("decoder_sparse_step"), config.layer_indices("mlp_only_layers") or set()
    sparse = (
        len(set(range(step - 1, config.layers, step)) - dense_only) if config.size("num_experts", 0) else 0
    )
    gated_mlp(net, config.layers - sparse)
    routed_experts(net, sparse, "moe_intermediate_size")
    return sparse


def _gated_shared_expert(net: Network, count: int) -> None:
    if width := net.config.size("shared_expert_intermediate_size", 0):
        gated_mlp(net, count, prefix="mlp.shared_expert", width=width)
    net.add(Weight("mlp.shared_expert_gate", net.config.hidden, 1, count))
