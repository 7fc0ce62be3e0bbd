"""A flag is never overruled in silence, and labels no row that it did not change."""

import click
import pytest

import tilesat
from tilesat.cli import COMMANDS, cli, run


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_that_takes_one_value_is_refused_a_second(name, capsys):
    command = cli.get_command(None, name)
    options = [
        each for each in command.get_params(click.Context(command)) if each.param_type_name == "option"
    ]
    single = [each for each in options if not (each.multiple or each.is_flag)]
    assert single
    for option in single:
        assert run([name, option.opts[0], "1", f"{option.opts[-1]}=0"]) == 2
        assert "is given 2 times, but takes one value" in capsys.readouterr().err


def test_flags_that_add_up_may_be_repeated():
    assert run(["shapes", "minicpm5-1b", "--tokens", "1", "--tokens", "2", "--fuse", "--fuse"]) == 0


def test_tokens_do_not_relabel_the_rows_of_a_table():
    rows = [{"m": 8, "k": 64, "n": 64, "tokens": 8}, {"m": 16, "k": 64, "n": 64}]
    assert list(tilesat.shapes(rows, tokens=32).tokens.fillna(0)) == [8, 0]
