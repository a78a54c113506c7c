"""Runs each measurement in a process of its own, so that none inherits another's threads or memory."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.measure import Figures, Settings, settings
from benchmarks.workloads import Workload


@dataclass(frozen=True)
class Job:
    function: Callable[..., Figures]
    workload: Workload
    option: Any = None


@dataclass(frozen=True)
class OverLimit:
    seconds: float


@dataclass(frozen=True)
class Failure:
    reason: str


@cache
def run(job: Job, limited: bool) -> Figures | OverLimit | Failure:
    """The job's outcome, kept so that several rows can read one run."""
    limit = settings.limit if limited else 0
    with tempfile.TemporaryDirectory() as folder:
        mailbox, log = Path(folder, "mailbox"), Path(folder, "log")
        mailbox.write_bytes(pickle.dumps((job, replace(settings, limit=limit))))
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-c", "from benchmarks.jobs import serve; serve()", mailbox],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | {"TMPDIR": folder},  # so that a killed job leaves no files
                start_new_session=True,
            )
        try:
            status = process.wait()
        finally:
            # R's forked chains and Dask's workers would otherwise compete with the next job.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        if status == -signal.SIGALRM:
            return OverLimit(limit)
        if status:
            return Failure("\n".join([*log.read_text(errors="replace").splitlines()[-25:], f"exit status {status}"]))
        return pickle.loads(mailbox.read_bytes())


def serve() -> None:
    mailbox = Path(sys.argv[1])
    job: Job
    received: Settings
    job, received = pickle.loads(mailbox.read_bytes())
    vars(settings).update(vars(received))
    options = () if job.option is None else (job.option,)
    mailbox.write_bytes(pickle.dumps(job.function(job.workload, *options)))
