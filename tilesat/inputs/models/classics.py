"""The layers of the families with an ungated MLP: GPT-2, Falcon and BERT."""

from tilesat.inputs.models.attention import even_head_dim
from tilesat.inputs.models.feed_forward import plain_mlp
from tilesat.inputs.models.network import Network, NotBuiltInError, Weight


def gpt2(net: Network) -> None:
    config, hidden, width = net.config, net.config.hidden, _self_attention_width(net)
    net.add(
        Weight("attn.c_attn", hidden, 3 * width, config.layers, bias=True, stored_nk=False),
        Weight("attn.c_proj", width, hidden, config.layers, bias=True, stored_nk=False),
    )
    plain_mlp(net, ("mlp.c_fc", "mlp.c_proj"), config.optional_size("n_inner") or 4 * hidden, stored_nk=False)


def falcon(net: Network) -> None:
    config, hidden, width = net.config, net.config.hidden, _self_attention_width(net)
    if config.flag("new_decoder_architecture"):
        kv_heads = config.optional_size("num_kv_heads") or config.heads
    else:
        kv_heads = 1 if config.flag("multi_query") else config.heads
    kv_width, bias = net.split_kv_heads(kv_heads) * even_head_dim(config), config.flag("bias")
    net.add(
        Weight("self_attention.query_key_value", hidden, width + 2 * kv_width, config.layers, bias),
        Weight("self_attention.dense", width, hidden, config.layers, bias),
    )
    mlp_width = config.optional_size("ffn_hidden_size") or 4 * hidden
    plain_mlp(net, ("mlp.dense_h_to_4h", "mlp.dense_4h_to_h"), mlp_width, bias=bias)


def bert(net: Network) -> None:
    hidden, layers, width = net.config.hidden, net.config.layers, _self_attention_width(net)
    net.add_parallel(
        "attention.self.qkv",
        *(
            Weight(f"attention.self.{part}", hidden, width, layers, True)
            for part in ("query", "key", "value")
        ),
    )
    net.add(Weight("attention.output.dense", width, hidden, layers, bias=True))
    plain_mlp(net, ("intermediate.dense", "output.dense"), net.config.size("intermediate_size"))


def _self_attention_width(net: Network) -> int:
    if net.config.flag("add_cross_attention"):
        raise NotBuiltInError("add_cross_attention is not built in")
    return net.split_heads(net.config.heads) * even_head_dim(net.config)
