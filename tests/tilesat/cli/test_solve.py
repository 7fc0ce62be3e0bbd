import pytest

from support.commands import ASCEND, BLACKHOLE, TARGETS, as_json, assert_wrong_call, tilesat

SOLVE = "solve -m 512 -k 1536 -n 4608"
DECODE = f"solve -m 32 -k 1536 -n 4608 --hw {BLACKHOLE}"


def line_of(text, label):
    """The text of a label, which may be wrapped over several lines."""
    lines = text.splitlines()
    start = next(at for at, line in enumerate(lines) if line.startswith(label))
    end = next((at for at in range(start + 1, len(lines)) if not lines[at].startswith(" ")), len(lines))
    return " ".join(" ".join(lines[start:end]).split())


@pytest.mark.parametrize("target", TARGETS)
def test_the_explanation_fits_a_screen_and_names_the_sizes(target):
    outcome = tilesat(f"{SOLVE} {target}")
    lines = outcome.out.splitlines()
    assert (outcome.status, outcome.err) == (0, "")
    assert lines[0].startswith("m=512 k=1536 n=4608, bf16")
    assert len(lines) <= 40 and max(map(len, lines)) <= 120
    assert "predicted" in line_of(outcome.out, "Time") and "limited by" in line_of(outcome.out, "Time")
    assert all(line_of(outcome.out, label) for label in ("Plan", "Buffers", "Busy", "Roofline", "Baseline"))


@pytest.mark.parametrize("target", TARGETS)
def test_the_row_spells_out_every_default_and_its_figures_agree(target):
    (row,) = as_json(f"{SOLVE} {target}").rows
    defaults = {"batch": 1, "count": 1, "trans_a": 0, "trans_b": 0, "bias": 0, "status": "optimal", "gap": 0}
    assert row.items() >= {**defaults, "dtype": "bf16", "b_dtype": "bf16", "out_dtype": "bf16"}.items()
    assert 0 < row["lower_bound_us"] <= row["time_us"] <= row["baseline_us"]
    assert row["speedup"] == pytest.approx(row["baseline_us"] / row["time_us"])
    assert 0 < row["utilization"] <= 1 and row["version"] and row["limited_by"] and row["reason"] is None


def test_each_chip_defaults_to_its_first_kernel_and_the_usual_options():
    (ascend,), (blackhole,) = as_json(f"{SOLVE} --hw {ASCEND}").rows, as_json(DECODE).rows
    assert (ascend["kernel"], ascend["template"], ascend["l2"]) == ("matmul-v3", "mdl", "cold")
    assert (blackhole["kernel"], blackhole["fidelity"], blackhole["max_row_collisions"]) == (
        "cooperative",
        "HiFi4",
        0,
    )


def test_credits_are_told_and_add_up_in_the_printed_digits():
    command = (
        f"solve -m 2048 -k 256 -n 4096 --hw {ASCEND} --pin strategy=basic --pin baseM=128 --pin baseN=256"
    )
    (both,) = tilesat(f"{command} --pin dbL0C=2 --pin unit_flag=1 --format csv").csv_rows
    others = ("usedCoreNum", "baseK", "stepKa", "stepKb", "l1BufferNum", "mTailCnt", "nTailCnt", "output")
    pins = " ".join(f"--pin {name}={both[name]}" for name in others)
    (neither,) = as_json(f"{command} {pins} --pin dbL0C=1 --pin unit_flag=0").rows
    parts = [float(both[name]) for name in ("time_us", "db_credit_us", "unit_flag_credit_us")]
    assert sum(parts) == pytest.approx(neither["time_us"], abs=1e-9)
    assert "credit" in tilesat(command).out.lower()


def test_a_pin_that_breaks_a_rule_is_refused_with_the_rule_and_both_amounts():
    command = f"{SOLVE} --hw {ASCEND} --pin baseM=256 --pin baseN=256 --pin dbL0C=2"
    outcome = as_json(command)
    (row,) = outcome.rows
    assert (outcome.status, row["status"], row["time_us"], row["baseM"]) == (1, "infeasible", None, 256)
    for text in (row["reason"], outcome.err, line_of(tilesat(command).out, "Reason")):
        assert all(word in text for word in ("L0C", "524288", "262144"))


def test_a_pin_that_can_be_met_is_priced_against_the_free_optimum():
    (free,), (pinned,) = as_json(DECODE).rows, as_json(f"{DECODE} --pin members=1").rows
    line = line_of(tilesat(f"{DECODE} --pin members=1").out, "Unpinned")
    assert pinned["members"] == 1
    assert (
        f"{free['time_us']:.2f} us" in line and f"cost {pinned['time_us'] - free['time_us']:.2f} us" in line
    )
    assert "cost nothing" in line_of(tilesat(f"{DECODE} --pin members={free['members']}").out, "Unpinned")


@pytest.mark.parametrize("target", TARGETS)
def test_top_gives_ranked_plans_that_differ_from_the_best_down(target):
    command = f"solve -m 128 -k 512 -n 1024 {target}"
    top = as_json(f"{command} --top 3")
    assert top.column("rank") == [1, 2, 3] and top.column("time_us") == sorted(top.column("time_us"))
    assert top.rows[0].items() >= as_json(command).rows[0].items()
    assert len({tuple({**row, "rank": 0}.values()) for row in top.rows}) == 3


@pytest.mark.parametrize("target", TARGETS)
def test_within_trades_time_for_cores_on_any_target(target):
    command = f"solve -m 32 -k 1536 -n 4608 {target}"
    (best,), (frugal,) = as_json(command).rows, as_json(f"{command} --within 60%").rows
    assert frugal["cores_used"] < best["cores_used"]
    assert best["time_us"] <= frugal["time_us"] <= 1.6 * best["time_us"] and frugal["status"] == "optimal"


def test_top_with_within_lists_the_plans_in_range_by_their_cores():
    (best,), top = as_json(DECODE).rows, as_json(f"{DECODE} --within 30 --top 3")
    assert len(top.rows) == 3 and top.column("cores_used") == sorted(top.column("cores_used"))
    assert max(top.column("time_us")) <= 1.3 * best["time_us"]


def test_it_says_when_no_tiling_can_help():
    assert (
        "no tiling can help"
        in line_of(tilesat(f"solve -m 1 -k 4096 -n 128256 --hw {ASCEND}").out, "Roofline").lower()
    )
    assert "tiling" not in line_of(tilesat(f"solve -m 4096 -k 4096 -n 4096 --hw {ASCEND}").out, "Roofline")


def test_it_says_when_padding_would_help():
    prime_tiles = 32 * 1571
    assert "padding k to" in tilesat(f"solve -m 32 -k {prime_tiles} -n 256 --hw {BLACKHOLE}").out
    assert "padding k to" not in tilesat(DECODE).out


def test_it_says_what_allowing_row_collisions_would_gain():
    assert "row collisions would take" in tilesat(DECODE).out


def test_a_type_that_the_target_lacks_is_an_unsupported_row():
    outcome = as_json(f"{SOLVE} --hw {ASCEND} --dtype bfp8_b")
    assert (outcome.status, outcome.column("status"), outcome.column("dtype")) == (
        1,
        ["unsupported"],
        ["bfp8_b"],
    )


@pytest.mark.parametrize("flags", ["--trans-b", "--trans-b 1", "--trans-b=true", "--trans-b yes --bias 0"])
def test_a_switch_takes_a_value_or_none(flags):
    (row,) = as_json(f"solve {flags} -m 32 -k 64 -n 64 --hw {BLACKHOLE}").rows
    assert (row["trans_b"], row["bias"]) == (1, 0)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-m 0", ["m must be", "not 0"]),
        ("-k -4", ["k must be", "not -4"]),
        ("-n many", ["n must be", "many"]),
        ("-m 1.5", ["whole number"]),
        ("-m 16777217", ["2^24"]),
        ("-m 16777216 -k 16777216", ["2^50"]),
        ("--dtype bf17", ["unknown dtype", "bf16"]),
        ("--bias 2", ["bias"]),
        ("--count 0", ["count"]),
        ("--hw ascend-950", ["unknown chip", "ascend-950pr"]),
        (f"--hw {ASCEND}@clock_mz=800", ["clock_mhz"]),
        (f"--hw {ASCEND}", ["one chip"]),
        ("--kernel catlass", ["no kernel 'catlass'"]),
        ("--kernel ttn", ["did you mean 'ttnn'"]),
        ("--pin member=2", ["did you mean 'members'"]),
        ("--pin members", ["FIELD=VALUE"]),
        ("--pin members=", ["no value"]),
        ("--pin members=two", ["members must be"]),
        ("--pin members=2 --pin members=3", ["twice"]),
        ("--pin baseM=128", ["baseM", "matmul-v3"]),
        ("--pin fidelity=LoFi", ["--fidelity"]),
        ("--template norm", ["template", "matmul-v3"]),
        ("--fidelity high", ["fidelity"]),
        ("--top 0", ["top"]),
        ("--within -1", ["within"]),
        ("--within nan", ["within"]),
        ("--format yaml", ["unknown format"]),
        ("--format xlsx", ["-o"]),
        ("--colour", ["--colour"]),
    ],
)
def test_a_wrong_call_gets_one_line(flags, words):
    sizes = [size for size in ("-m 32", "-k 1536", "-n 4608") if size[:2] not in flags.split()]
    outcome = tilesat(f"solve {' '.join(sizes)} --hw {BLACKHOLE} {flags}")
    assert_wrong_call(outcome, *words)
    assert outcome.err.count("\n") == 1


def test_a_missing_size_or_chip_is_named():
    assert_wrong_call(tilesat(f"solve -m 32 -n 64 --hw {ASCEND}"), "k is missing")
    assert_wrong_call(tilesat(SOLVE), "no chip", "--hw")
