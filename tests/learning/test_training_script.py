import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

SCRIPT = Path(__file__).parents[2] / "training/train.py"


def test_the_training_script_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT.parent)
    from data import NAMES

    from cellweave.learning.network import Network

    weights = Network().state_dict()
    torch.save({"weights": weights, "steps": 5, "seconds": 1}, checkpoint := tmp_path / "run.pt")
    command = [sys.executable, SCRIPT, tmp_path, checkpoint, "--steps", "7", "--workers", "1"]
    subprocess.run([*command, "--leave-out", *NAMES], check=True, timeout=300)
    saved = torch.load(checkpoint)
    assert saved["steps"] == 7
    for name, before in weights.items():
        assert 0 < (saved["weights"][name] - before).abs().max() < 0.01, name
