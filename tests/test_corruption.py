import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="forks warm processes, and caps their memory")
def test_a_sample_of_damaged_inputs_has_no_fault(request):
    script = request.config.rootpath / "checks/corruption.py"
    run = subprocess.run([sys.executable, script, "--cases", "140"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert run.stdout.splitlines()[-1].startswith("all 140")
