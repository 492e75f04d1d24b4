import os
import subprocess
import sys

import psutil
import pytest
from threadpoolctl import threadpool_info

from cellweave import InputError
from cellweave.parallel.pool import Failure, Pool, run_each
from cellweave.threads import thread_count


@pytest.mark.parametrize("workers", [1, 2])
def test_an_item_fails_alone(workers):
    def work(number):
        if number == 1:
            raise InputError("bad file")
        if number == 2 and workers > 1:
            os._exit(1)
        return 12 // (number - 2)

    with Pool(workers) as pool:
        outcomes = dict(run_each(work, range(1, 7), pool))
    assert outcomes.pop(1) == Failure("bad file")
    assert ("died" if workers > 1 else "ZeroDivisionError") in outcomes.pop(2).message
    assert outcomes == {3: 12, 4: 6, 5: 4, 6: 3}


def test_our_workers_listen_on_loopback_only_with_tls_and_use_one_thread():
    def look(_):
        return os.getpid(), thread_count(), {pool["num_threads"] for pool in threadpool_info()}

    with Pool(2, 1) as pool:
        seen = pool.map(look, range(4))
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        hosts = {c.laddr.ip for process in family for c in process.net_connections() if c.status == "LISTEN"}
        assert pool._client.scheduler.address.startswith("tls://127.0.0.1:")
    assert hosts == {"127.0.0.1"}
    assert all(pid != os.getpid() and threads == 1 and blas <= {1} for pid, threads, blas in seen)
    assert not any(psutil.pid_exists(pid) for pid, _, _ in seen)


def test_a_script_needs_no_main_guard_and_its_workers_end_when_it_is_killed(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os\n"
        "from cellweave.parallel.pool import Pool\n"
        "pool = Pool(2)\n"
        "print(*set(pool.map(lambda _: os.getpid(), range(4))), flush=True)\n"
        "os.kill(os.getpid(), 9)\n"
    )
    # The pipe closes only when every worker has gone.
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert run.returncode == -9
    assert len(run.stdout.splitlines()) == 1


def test_workers_that_are_gone_for_good_stop_the_run(monkeypatch):
    monkeypatch.setattr("cellweave.parallel.pool._PATIENCE", 1)
    with Pool(2) as pool:
        assert pool.map(abs, [-1, -2]) == [1, 2]
        cluster = pool._client.cluster
        for nanny in cluster.workers.values():
            cluster.sync(nanny.close)
        with pytest.raises(InputError, match="did not restart"):
            pool.map(abs, [-1, -2])
