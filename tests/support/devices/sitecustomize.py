"""A worker that has stopped itself counts as out of time, so that no test waits for a clock."""

import os
import subprocess

_wait = subprocess.Popen.wait


def wait(process, timeout=None):
    if timeout is not None and not getattr(process, "has_hung", False):
        event = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
        if event.si_code == os.CLD_STOPPED:
            process.has_hung = True
            raise subprocess.TimeoutExpired(process.args, timeout)
    return _wait(process)


subprocess.Popen.wait = wait
