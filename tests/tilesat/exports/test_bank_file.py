"""An export adds to the bank that is there."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import tilesat
from support import commands
from support.commands import assert_wrong_call, table_file

BANK_FILE = "Ascend910B3/unified_bank/Ascend910B3_20_AiCore_MatMulV3_runtime_kb.json"
ROW = {"m": 512, "k": 1024, "n": 2560, "hw": "ascend-910b3", "kernel": "matmul-v3", "strategy": "basic"}
ROW |= {"usedCoreNum": 20, "baseM": 128, "baseN": 256, "baseK": 64, "stepKa": 4, "stepKb": 4, "dbL0C": 1}


def export(output, *changes, flags=""):
    rows = [ROW | each for each in changes]
    lines = [",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)]
    return commands.tilesat(f"export {flags}", table_file(output.folder, *lines), "-o", output.argument)


class Output:
    def __init__(self, folder, argument, file):
        self.folder, self.argument, self.file = folder, f"{folder}/{argument}", folder / file
        self.file.parent.mkdir(parents=True, exist_ok=True)

    @property
    def plans(self):
        entries = map(json.loads, self.file.read_text().splitlines())
        return [(entry["info_dict"]["m"], entry["knowledge"]["usedCoreNum"]) for entry in entries]


@pytest.fixture(params=[("bank/", f"bank/{BANK_FILE}"), ("mine.json", "mine.json")], ids=["folder", "file"])
def bank(request, tmp_path):
    return Output(tmp_path, *request.param)


def test_a_second_export_is_merged_by_id(bank):
    export(bank, {"m": 512}, {"m": 1024}, {"m": 2048})
    second = export(bank, {"m": 128, "usedCoreNum": 10}, {"m": 1024, "usedCoreNum": 16})
    assert bank.plans == [(512, 20), (1024, 16), (2048, 20), (128, 10)]
    assert second.status == 0 and "1 added, 1 replaced, 0 removed; 2 other lines kept" in second.err


def test_other_lines_stay_byte_for_byte(bank):
    own = tilesat.export([ROW]).content.encode()
    others = b'\xef\xbb\xbf{ "id": 7, "op": "MatMulV3" }\r\n\n# \xc9\xcf\n[1]\n' + own.replace(b"V3", b"V2")
    bank.file.write_bytes(others + b'{"id": 8, "knowl')
    for _ in range(2):
        assert export(bank, {}).status == 0
        assert bank.file.read_bytes() == others + b'{"id": 8, "knowl\n' + own


def test_a_default_that_won_removes_only_its_own_entry(bank):
    export(bank, {"m": 512}, {"m": 1024})
    timed = [{"measured_us": 30, "measured_plan": ""}, {"measured_us": 20, "measured_plan": "default"}]
    assert "1 removed" in export(bank, *timed, flags="--fastest").err
    assert bank.plans == [(1024, 20)]


def test_an_entry_whose_plan_failed_on_the_device_is_removed(bank):
    export(bank, {"m": 512}, {"m": 1024})
    failed = {"timing_status": "wrong", "l1BufferNum": 2, "unit_flag": 1, "mTailCnt": 1, "nTailCnt": 1}
    failed |= {"skSingleCoreK": 1024, "output": "direct"}
    export(bank, failed, failed | {"m": 1024, "usedCoreNum": 16})
    assert bank.plans == [(1024, 20)]


def test_an_export_with_no_entry_leaves_the_bank(bank):
    export(bank, {})
    assert (export(bank, {"k": 1001}).status, bank.plans) == (1, [(512, 20)])


def test_an_entry_for_one_unaligned_k_is_never_replaced_by_anothers(bank):
    export(bank, {"k": 4100}, flags="--unaligned-k")
    before = bank.file.read_bytes()
    assert_wrong_call(export(bank, {"k": 4104}, flags="--unaligned-k"), "k=4100", "left as it was")
    assert bank.file.read_bytes() == before


def test_two_chips_never_share_a_file(tmp_path):
    larger = {"m": 1024, "hw": "ascend-910b1", "usedCoreNum": 24}
    assert_wrong_call(export(Output(tmp_path, BANK_FILE, BANK_FILE), larger), "another chip's")
    mine = Output(tmp_path, "mine.json", "mine.json")
    export(mine, larger)
    assert_wrong_call(export(mine, {}), "another chip's")


def test_exports_at_the_same_time_lose_nothing(tmp_path):
    output = Output(tmp_path, BANK_FILE, BANK_FILE)
    banks = [tilesat.export([ROW | {"m": 512 * at}]).banks[BANK_FILE] for at in range(1, 9)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda each: each.merge_into(output.file), banks))
    assert len(output.plans) == 8
