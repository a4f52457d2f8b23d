"""How close to its --minutes a command ends.

python -m benchmarks.budget --minutes=3 [--flag=value ...]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from mean_teacher_tf.commands.train import read_config
from mean_teacher_tf.runs.directory import Run


def main() -> None:
    minutes = read_config(sys.argv[1:]).optimization.minutes or sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "mean_teacher_tf", "train", *sys.argv[1:]]
        started = time.perf_counter()
        subprocess.run([*command, f"--run_dir={folder}"], check=True, stdout=subprocess.DEVNULL)
        seconds, steps = time.perf_counter() - started, Run(Path(folder)).result()["step"]
    print(f"{steps:,} steps in {seconds:.0f} s, {seconds / 60 / minutes - 1:+.0%} on the budget")


if __name__ == "__main__":
    main()
