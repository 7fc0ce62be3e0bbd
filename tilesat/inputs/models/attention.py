"""The projections of each kind of attention block."""

from tilesat.hwprofiles.errors import InputError
from tilesat.inputs.models.config import Config
from tilesat.inputs.models.network import Network, Weight


def even_head_dim(config: Config) -> int:
    if config.hidden % config.heads:
        raise InputError(f"hidden_size {config.hidden} does not divide among {config.heads} attention heads")
    return config.hidden // config.heads


def grouped_query(
    net: Network,
    count: int,
    *,
    qkv_bias: bool = False,
    out_bias: bool = False,
    gated: bool = False,
    always_fused: bool = False,
) -> None:
    """Multi-head or grouped-query attention. With `gated`, q_proj also yields an output gate."""
    config, hidden = net.config, net.config.hidden
    head_dim = config.optional_size("head_dim") or hidden // config.heads or even_head_dim(config)
    q_width = net.split_heads(config.heads) * head_dim
    kv_width = net.split_kv_heads(config.optional_size("num_key_value_heads") or config.heads) * head_dim
    net.add_parallel(
        "self_attn.qkv_proj",
        Weight("self_attn.q_proj", hidden, q_width * (2 if gated else 1), count, qkv_bias),
        Weight("self_attn.k_proj", hidden, kv_width, count, qkv_bias),
        Weight("self_attn.v_proj", hidden, kv_width, count, qkv_bias),
        always_fused=always_fused,
    )
    net.add(Weight("self_attn.o_proj", q_width, hidden, count, out_bias))


def latent(net: Network, count: int) -> None:
    """Multi-head latent attention. Every device computes the low-rank projections whole."""
    config, hidden = net.config, net.config.hidden
    heads, bias = net.split_heads(config.heads), config.flag("attention_bias")
    rope_dim, nope_dim = config.size("qk_rope_head_dim", 0), config.size("qk_nope_head_dim")
    value_dim, kv_rank = config.size("v_head_dim"), config.size("kv_lora_rank")
    q_width = heads * (nope_dim + rope_dim)
    if q_rank := config.optional_size("q_lora_rank"):
        net.add(
            Weight("self_attn.q_a_proj", hidden, q_rank, count, bias),
            Weight("self_attn.q_b_proj", q_rank, q_width, count),
        )
    else:
        net.add(Weight("self_attn.q_proj", hidden, q_width, count))
    net.add(
        Weight("self_attn.kv_a_proj_with_mqa", hidden, kv_rank + rope_dim, count, bias),
        Weight("self_attn.kv_b_proj", kv_rank, heads * (nope_dim + value_dim), count),
        Weight("self_attn.o_proj", heads * value_dim, hidden, count, bias),
    )
    net.note("MLA is listed unabsorbed: kv_b_proj is one matmul over the new tokens")


def indexer(net: Network, count: int) -> None:
    """Scores the keys for DeepSeek's sparse attention. Every device computes it whole."""
    config, hidden = net.config, net.config.hidden
    heads, head_dim = config.size("index_n_heads"), config.size("index_head_dim")
    net.add(
        Weight("self_attn.indexer.wq_b", config.size("q_lora_rank"), heads * head_dim, count),
        Weight("self_attn.indexer.wk", hidden, head_dim, count),
        Weight("self_attn.indexer.weights_proj", hidden, heads, count),
    )


def gated_delta_net(net: Network, count: int, *, packed: bool) -> None:
    """Qwen's linear attention. With `packed`, its four input projections are stored as two."""
    config, hidden = net.config, net.config.hidden
    key_heads = net.split_heads(config.size("linear_num_key_heads"), "linear-attention key")
    value_heads = net.split_heads(config.size("linear_num_value_heads"), "linear-attention value")
    value_width = value_heads * config.size("linear_value_head_dim")
    qkv_width = 2 * key_heads * config.size("linear_key_head_dim") + value_width
    if packed:
        widths = {"qkvz": qkv_width + value_width, "ba": 2 * value_heads}
    else:
        widths = {"qkv": qkv_width, "z": value_width, "b": value_heads, "a": value_heads}
    net.add(*(Weight(f"linear_attn.in_proj_{part}", hidden, n, count) for part, n in widths.items()))
    net.add(Weight("linear_attn.out_proj", value_width, hidden, count))
