"""Which card a name means, today and in what earlier releases stored, and which kernel it gets."""

import json
from pathlib import Path

import pytest

import tilesat
from support.commands import as_json
from support.commands import tilesat as run
from tilesat.hwprofiles.loader import load_profile

P150, OLD_P150, N150 = "blackhole-p150a", "blackhole-p150a-140", "wormhole-n150"
SHAPE = {"m": 32, "k": 64, "n": 64}


def test_the_plain_p150a_is_the_card_as_it_ships():
    assert load_profile(P150) == load_profile(f"{P150}-120")
    chips = [load_profile(name).chips["ttnn"] for name in (P150, OLD_P150)]
    assert [(chip.tensix_columns, chip.grid) for chip in chips] == [(12, (11, 10)), (14, (13, 10))]


def test_a_cooperative_plan_stays_on_the_live_cores():
    plans = tilesat.batch([{"m": 32, "k": 64, "n": 2048}], hw=P150, pins={"members": 28, "mode": "split"})
    (launch,) = json.loads(tilesat.export(plans, "json").content)
    assert {core["x"] for core in launch["cores"]} == {*range(1, 8), *range(10, 15)}
    assert "TT_NUM_L1_BANKS to 120" in launch["warning"]


@pytest.mark.parametrize(
    ("hw", "version", "meant"),
    [
        (P150, "0.1.0", OLD_P150),
        ("Blackhole_P150A@clock_mhz=800", "0.2.0", f"{OLD_P150}@clock_mhz=800"),
        (f"{P150}-120", "0.2.0", f"{P150}-120"),
        (P150, tilesat.__version__, P150),
        (P150, "0.10.0", P150),
        (P150, None, P150),
    ],
)
def test_a_stored_row_keeps_its_card(hw, version, meant):
    plans = tilesat.batch([{**SHAPE, "hw": hw, "version": version}])
    assert plans.hw.tolist() == tilesat.evaluate(plans).hw.tolist() == [meant]


def test_every_command_reads_a_stored_table_on_its_card(tmp_path):
    path = tmp_path / "old.csv"
    path.write_text(f"m,k,n,hw,kernel,version\n32,64,64,{P150},ttnn,0.2.0\n")
    for command in ("shapes", "batch", "evaluate", "joint"):
        assert as_json(command, path).column("hw") == [OLD_P150], command
    assert OLD_P150 in run("export", path).out
    assert OLD_P150 in run("report", path, "-o", tmp_path / "page.html").err


@pytest.mark.parametrize(
    ("line", "meant"), [("format_version = 1", OLD_P150), ("format_version = 2", P150), ("", P150)]
)
def test_a_stored_profile_keeps_its_card(tmp_path, line, meant):
    (tmp_path / "card.toml").write_text(f'{line}\nextends = "{P150}"')
    assert load_profile(str(tmp_path / "card.toml")) == load_profile(meant)


def test_a_stored_calibration_keeps_its_card():
    path = Path(__file__).parents[1] / "data" / "calibrated" / f"{P150}-format-1.toml"
    assert load_profile(str(path)).shipped_name == OLD_P150


@pytest.mark.parametrize(
    ("chips", "kernels"),
    [
        ([P150, N150], ["ttnn", "ttnn"]),
        ([N150, "ascend-950pr", P150], ["ttnn", "matmul-v3", "ttnn"]),
        ([P150, "blackhole-p100a"], ["cooperative", "cooperative"]),
    ],
)
def test_the_chips_of_one_vendor_get_one_kernel(chips, kernels):
    assert tilesat.batch([SHAPE], hw=chips).kernel.tolist() == kernels


def test_the_shared_kernel_does_not_depend_on_the_order_of_chips():
    chips = ["ascend-910b3", "ascend-950pr"]
    assert (
        len({*tilesat.batch([SHAPE], hw=chips).kernel, *tilesat.batch([SHAPE], hw=chips[::-1]).kernel}) == 1
    )


@pytest.mark.parametrize("hw", [P150, N150, "ascend-910b3", "Ascend950DT_9577"])
def test_what_the_device_cannot_hold_is_marked(hw, tmp_path):
    path, row = tmp_path / "plans.csv", "name,m,k,n,count,tokens\nw,32,4096,4096,{},32\n"
    path.write_text(row.format(100))
    assert "memory_warning" not in tilesat.batch(path, hw=hw)
    path.write_text(row.format(8192))
    assert "weights take 256 GiB" in tilesat.batch(path, hw=hw).memory_warning[0]
    assert "DOES NOT FIT" in run("batch", path, "--hw", hw).out
    assert "256 GiB" in tilesat.export(path, "json", hw=hw).content


def test_a_weight_is_held_once_however_many_pieces_of_a_prompt_read_it():
    stack = {"preset": "tt-transformers", "hw": f"{N150}@bank_bytes=200000000"}
    plans = tilesat.batch("llama-3.1-8b", tokens=[32, 4096], head_rows=128, **stack)
    assert plans.batch.max() > 1
    assert set(plans.memory_warning) == {"the model's weights take 7.426 GiB, and the device holds 2.235 GiB"}


@pytest.mark.parametrize("hw", [f"{N150}@bank_bytes=1000", "ascend-910b3@hbm_gib=0.00001"])
def test_tensors_past_the_memory_are_marked(hw):
    assert "the tensors take" in tilesat.batch([SHAPE], hw=hw).memory_warning[0]


@pytest.mark.parametrize("language", ["python", "json"])
def test_an_export_names_a_profile_without_its_folder(tmp_path, language):
    (tmp_path / "card.toml").write_text(f'extends = "{N150}"')
    content = tilesat.export([SHAPE], language, hw=tmp_path / "card.toml").content
    assert "card.toml" in content and tmp_path.name not in content
