"""Runs a decoder in plain ttnn on a mock chip: decoder.py CHIP SCRATCH VERDICTS < runs.jsonl

Every config and layout comes from a stand-in ModelArgs, on which a run's exported `code` is installed. The
ops follow one another as in tt_transformers, and each tensor is freed where the stack frees it. A verdict
has the library's refusal, or else the conversions that ran beside each matmul.

RoPE and the collectives are not run: a tensor is only made where each would put its result.
"""

import json
import signal
import sys
from pathlib import Path

from mock_chip import open_mock_chip
from model_args import TILE, Mode, model_args_class, sharded

SECONDS_A_RUN = 300
# The holes in L1 shift from one layer to the next.
DECODE_LAYERS = 4
USERS, CONTEXT = 32, 256
DTYPES = {"bf16": "bfloat16", "bfp8_b": "bfloat8_b", "bfp4_b": "bfloat4_b"}


class Decoder:
    def __init__(self, ttnn, device, run):
        self.ttnn, self.device, self.run, self.conversions = ttnn, device, run, []
        self.calls, self.length, self.is_first_layer = run["calls"], run["length"], True
        self.mode = Mode.DECODE if self.length == TILE else Mode.PREFILL
        model_args, grid = model_args_class(ttnn), device.compute_with_storage_grid_size()
        if run["code"]:
            module = {"__name__": "planned"}
            exec(run["code"], module)
            module["install"](model_args)
        self.args = model_args(run["stack"], {"x": grid.x, "y": grid.y}, device.dram_grid_size().x)

    def forward(self):
        set_up = self.held(self.run["setup_bytes"])
        self.decode() if self.mode == Mode.DECODE else self.prefill()
        del set_up

    def decode(self):
        args = self.args
        rope = [self.held(args.head_dim * 64) for _ in range(4 if self.run["has_post_norms"] else 2)]
        x = embedding = self.tensor([1, 1, TILE, args.dim // args.num_devices], memory=self.residual)
        for layer in range(DECODE_LAYERS):
            self.is_first_layer = layer == 0
            x = self.decode_layer(x)
        self.head(self.norm("lm_head", "lm_head", x))
        del rope, embedding

    def decode_layer(self, x):
        assert x.memory_config() == self.residual, "the stack asserts this"
        return self.half("down", self.half("wo", x, self.decode_attention), self.decode_mlp)

    def half(self, role, x, block):
        term = block(x)
        if self.args.num_devices > 1:
            memory = self.residual if role == "wo" else term.memory_config()
            term = self.tensor(list(x.shape), memory=memory)
        term = self.convert(role, term, self.residual)
        if self.run["has_post_norms"]:
            term = self.norm(role, "ff", term)
        return self.ttnn.add(x, term, memory_config=self.residual)

    def decode_attention(self, x):
        ttnn, args = self.ttnn, self.args
        heads, kv_heads = args.n_heads // args.num_devices, args.n_kv_heads // args.num_devices
        x = self.matmul(
            "qkv", self.norm("qkv", "attn", x), args.get_attn_qkv_program_config(self.mode, 1, None)
        )
        if self.run["has_qkv_bias"]:
            x = ttnn.add(x, self.tensor(list(x.shape)))
        x = self.convert("qkv", x, ttnn.L1_MEMORY_CONFIG)
        by_user = sharded(ttnn, USERS, 8, [-(-heads // TILE) * TILE, args.head_dim], "HEIGHT")
        q, k, v = ttnn.experimental.nlp_create_qkv_heads_decode(
            x, num_heads=heads, num_kv_heads=kv_heads, memory_config=by_user
        )
        del x
        if self.run["has_qk_norms"]:
            q, k = (self.norm_of_heads(each) for each in (q, k))
        # K moves aside, and RoPE makes both anew.
        k = self.like(k)
        q, k = self.like(q), self.like(k)
        del k, v
        cache = [self.tensor([USERS, kv_heads, CONTEXT, args.head_dim], "bfp8_b") for _ in "kv"]
        x = ttnn.transformer.scaled_dot_product_attention_decode(
            q,
            *cache,
            cur_pos=[0] * USERS,
            program_config=ttnn.SDPAProgramConfig(
                compute_with_storage_grid_size=(8, 8), q_chunk_size=0, k_chunk_size=0
            ),
            compute_kernel_config=self.kernel("HiFi2", True),
            memory_config=ttnn.DRAM_MEMORY_CONFIG,
        )
        del q
        x = ttnn.experimental.nlp_concat_heads_decode(ttnn.to_memory_config(x, by_user), num_heads=heads)
        return self.matmul("wo", x, args.get_attn_wo_program_config(self.mode, 1, None))

    def norm_of_heads(self, x):
        ttnn = self.ttnn
        return ttnn.to_memory_config(
            ttnn.rms_norm(ttnn.to_memory_config(x, ttnn.L1_MEMORY_CONFIG)), x.memory_config()
        )

    def decode_mlp(self, x):
        x = self.norm("gate_up", "ff", x)
        config = self.args.get_mlp_ff1_3_prg_config(self.mode, TILE, None)
        gate, up = self.matmul("gate_up", x, config), self.matmul("gate_up", x, config)
        del x
        x = self.convert("down", self.gated(gate, up), self.args.get_mlp_binary_mult_mem_config(self.mode))
        del gate, up
        return self.matmul("down", x, self.args.get_mlp_ff2_prg_config(self.mode, TILE, None))

    def prefill(self):
        """Every tensor is in DRAM, so what lies between the matmuls has no bearing on them."""
        args, asked = self.args, (self.mode, self.length, None)
        self.matmul("qkv", self.activation("qkv"), args.get_attn_qkv_program_config(*asked))
        self.matmul("wo", self.activation("wo"), args.get_attn_wo_program_config(*asked))
        x, config = self.activation("gate_up"), args.get_mlp_ff1_3_prg_config(*asked)
        x = self.gated(self.matmul("gate_up", x, config), self.matmul("gate_up", x, config))
        self.matmul("down", x, args.get_mlp_ff2_prg_config(*asked))
        last_rows = self.tensor([1, 1, TILE, args.dim])
        self.head(self.convert("lm_head", last_rows, args.get_lm_head_input_mem_config(self.mode, None)))

    def head(self, x):
        logits = []
        for columns in self.run["head_pieces"]:
            piece = self.matmul("lm_head", x, self.args.get_lm_head_program_config(columns, None), columns)
            logits.append(self.convert("lm_head", piece, self.ttnn.L1_MEMORY_CONFIG))
            del piece

    def matmul(self, role, x, config, n=None):
        ttnn, call = self.ttnn, self.calls[role]
        k, n = call["k"], n or call["n"]
        b_dtype = call["b_dtype"] if self.is_first_layer else call["other_b_dtype"] or call["b_dtype"]
        weight = self.tensor([1, 1, k, n], b_dtype, self.args.create_dram_sharded_mem_config(k, n))
        kernel = self.kernel(call["fidelity"], bool(call["fp32_dest_acc"]))
        if call["op"] == "minimal":
            return ttnn.experimental.minimal_matmul(x, weight, config=config, compute_kernel_config=kernel)
        memory = ttnn.L1_WIDTH_SHARDED_MEMORY_CONFIG if x.is_sharded() else ttnn.DRAM_MEMORY_CONFIG
        dtype = getattr(ttnn, DTYPES[call["out_dtype"]])
        return ttnn.linear(
            x, weight, program_config=config, memory_config=memory, dtype=dtype, compute_kernel_config=kernel
        )

    def gated(self, gate, up):
        ttnn, dtype = self.ttnn, getattr(self.ttnn, DTYPES[self.calls["down"]["dtype"]])
        silu = [ttnn.UnaryOpType.SILU]
        return ttnn.mul(
            gate, up, input_tensor_a_activations=silu, dtype=dtype, memory_config=gate.memory_config()
        )

    def norm(self, role, norm_type, x):
        ttnn, dim = self.ttnn, self.args.dim
        config = self.args.get_norm_config(norm_type, self.mode, None)
        memory = config["sharded_output_config"]
        assert config["output_mem_config"] is None
        is_shared = self.args.num_devices > 1
        x = self.tensor([1, 1, TILE, dim], memory=memory) if is_shared else self.convert(role, x, memory)
        return ttnn.rms_norm(
            x,
            weight=self.tensor([1, 1, dim // TILE, TILE], layout=ttnn.ROW_MAJOR_LAYOUT),
            program_config=config["sharded_program_config"],
            memory_config=memory,
            compute_kernel_config=self.kernel("HiFi2", True),
        )

    def convert(self, role, x, memory):
        """Notes the conversion if the library runs an op for it."""
        graph = self.ttnn._ttnn.graph
        graph.begin_graph_capture(graph.RunMode.NORMAL)
        try:
            moved = self.ttnn.to_memory_config(x, memory)
        finally:
            nodes = graph.end_graph_capture()
        names = [node["params"]["name"] for node in nodes if node["node_type"] == "function_start"]
        if ops := [name for name in names if name.endswith("Operation")]:
            dtype = next(name for name, own in DTYPES.items() if getattr(self.ttnn, own) == x.dtype)
            ends = [layout_of(each.memory_config()) for each in (x, moved)]
            self.conversions.append(
                {"role": role, "ops": ops, "ends": ends, "columns": x.shape[-1], "dtype": dtype}
            )
        return moved

    @property
    def residual(self):
        return self.args.get_residual_mem_config(self.mode, None)

    def kernel(self, fidelity, has_fp32):
        fidelity = getattr(self.ttnn.MathFidelity, fidelity)
        return self.ttnn.WormholeComputeKernelConfig(
            math_fidelity=fidelity, fp32_dest_acc_en=has_fp32, packer_l1_acc=True
        )

    def activation(self, role):
        call = self.calls[role]
        return self.tensor([1, call["batch"], call["m"], call["k"]], call["dtype"])

    def like(self, x):
        return self.tensor(list(x.shape), memory=x.memory_config())

    def held(self, core_bytes):
        """A row on every core."""
        ttnn, grid = self.ttnn, self.args.max_grid_size
        return self.tensor(
            [grid.x * grid.y, core_bytes // 2], memory=ttnn.L1_MEMORY_CONFIG, layout=ttnn.ROW_MAJOR_LAYOUT
        )

    def tensor(self, shape, dtype="bf16", memory=None, layout=None):
        ttnn = self.ttnn
        layout, memory = layout or ttnn.TILE_LAYOUT, memory or ttnn.DRAM_MEMORY_CONFIG
        return ttnn.allocate_tensor_on_device(
            ttnn.Shape(shape), getattr(ttnn, DTYPES[dtype]), layout, self.device, memory
        )


def layout_of(memory):
    """The kind of layout, and for a sharded one its cores, their row length and a shard's tiles."""
    kind = f"{memory.buffer_type.name}_{memory.memory_layout.name}"
    if (spec := memory.shard_spec) is None:
        return [kind]
    return [kind, spec.grid.num_cores(), spec.grid.bounding_box().grid_size().x, spec.shape[1] // TILE]


def verdict(ttnn, device, run):
    device.clear_program_cache()
    try:
        decoder = Decoder(ttnn, device, run)
        decoder.forward()
    except (RuntimeError, TypeError, AssertionError) as error:
        return {"refused": " ".join(str(error).split("backtrace")[0].split())}
    return {"conversions": decoder.conversions, "layers": DECODE_LAYERS}


def main(chip, scratch, path):
    ttnn, device = open_mock_chip(chip, Path(scratch))
    with Path(path).open("w", buffering=1) as verdicts:
        for line in sys.stdin:
            signal.alarm(SECONDS_A_RUN)
            print(json.dumps(verdict(ttnn, device, json.loads(line))), file=verdicts)


if __name__ == "__main__":
    main(*sys.argv[1:])
