import subprocess
import sys

import psutil

PARENT = """
import os, time
from joblib import delayed
from shelfrank.core.processes import create_worker_pool
print(*set(create_worker_pool(2)(delayed(os.getpid)() for _ in range(4))), flush=True)
create_worker_pool(2)(delayed(time.sleep)(100) for _ in range(2))
"""


def test_workers_end_when_their_parent_is_killed():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE) as parent:
        workers = [psutil.Process(int(pid)) for pid in parent.stdout.readline().split()]
        parent.kill()
    _, leftover = psutil.wait_procs(workers, timeout=20)
    assert workers and all(worker.status() == psutil.STATUS_ZOMBIE for worker in leftover)
