"""Stopwatches for a call and for a command."""

import os
import subprocess
import sys
import time
from pathlib import Path


def timed(action, clock=time.perf_counter):
    start = clock()
    found = action()
    return clock() - start, found


def command(*arguments, **environment):
    """Run `soak-nb`, and give its seconds."""
    line = [Path(sys.executable).with_name("soak-nb"), *map(str, arguments)]
    return timed(lambda: subprocess.run(line, check=True, capture_output=True, env=os.environ | environment))[0]
