"""A device for the tests: NumPy computes, and a plan's time or fault is whatever STAND_IN says.

STAND_IN is JSON. It maps a plan's key, or "default", to a time in us or to a fault.
Every event goes to the file STAND_IN_LOG.
"""

import json
import os
import signal
from pathlib import Path

SETTINGS = json.loads(os.environ["STAND_IN"])
LOG = Path(os.environ["STAND_IN_LOG"])
# It moves only when the device works.
clock_us = 0.0
_result = None


def log(event):
    with LOG.open("a") as file:
        print(event, file=file)


def open_device():
    events = LOG.read_text().split() if LOG.exists() else []
    if SETTINGS.get("needs_reset") and events[-1:] == ["hang"]:
        raise RuntimeError("the device does not answer")


def run(key, compute):
    """The call's result, which is computed once, and its time."""
    global _result
    behaviour = SETTINGS.get(str(key), 50.0)
    if _result is None:
        _result = compute()
        log(key)
    if behaviour == "refuse":
        raise RuntimeError("the config does\nnot fit\nbacktrace: 0x1")
    if behaviour == "hang":
        log("hang")
        os.kill(os.getpid(), signal.SIGSTOP)
    if behaviour == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if behaviour == "interrupt":
        os.kill(os.getppid(), signal.SIGTERM)
        signal.pause()
    if behaviour == "wrong":
        _result[..., -16:, -16:] = 0
    return _result, 1.0 if isinstance(behaviour, str) else behaviour


def spend(time_us):
    global clock_us
    clock_us += time_us
