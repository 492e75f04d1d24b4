"""Time `cellweave --help` against importing typer, and `cellweave info` on small files and on 10 GB ones.

python benchmarks/start_up.py

The large files have their full headers, and holes in place of pixels, so they take almost no disk.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tifffile


def seconds(*arguments) -> float:
    """Return the best of five runs of Python."""
    times = []
    for _ in range(5):
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    print(f"import typer       {seconds('-c', 'import typer'):.2f} s")
    print(f"cellweave --help   {seconds('-m', 'cellweave', '--help'):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        for name, options in {
            "OME-TIFF": {"ome": True, "bigtiff": True},
            "ImageJ": {"imagej": True, "truncate": True},
        }.items():
            for shape in [(8, 2, 64, 64), (600, 2, 2048, 2048)]:
                path = Path(folder, "image.tif")
                tifffile.imwrite(path, shape=shape, dtype="uint16", metadata={"axes": "ZCYX"}, **options)
                taken = seconds("-m", "cellweave", "info", path)
                print(f"cellweave info     {taken:.2f} s  {name}, {path.stat().st_size / 1e6:,.1f} MB")


if __name__ == "__main__":
    main()
