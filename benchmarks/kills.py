"""Kill one run 20 times at random moments, and compare its end with an undisturbed run's.

python -m benchmarks.kills
"""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

KILLS = 20
TRAIN = [sys.executable, str(Path(__file__).parent.parent / "train.py"), "--checkpoint_every=5"]


def start(run: Path) -> subprocess.Popen:
    return subprocess.Popen([*TRAIN, f"--run_dir={run}"], stdout=subprocess.DEVNULL)


def newest(run: Path) -> Path | None:
    return max(run.glob("checkpoints/step-*.npz"), default=None)


def main() -> None:
    chance = random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        calm, killed = Path(folder, "calm"), Path(folder, "killed")
        reference = start(calm)
        for kill in range(1, KILLS + 1):
            before, process = newest(killed), start(killed)
            if kill % 4:  # while it trains; every fourth comes while it starts up
                while newest(killed) == before and process.poll() is None:
                    time.sleep(0.01)
            time.sleep(chance.uniform(0, 1.5 if kill % 4 else 8))
            process.kill()
            if process.wait() != -9:
                sys.exit(f"The run ended by itself before kill {kill}.")
            torn = " while writing one" * any(killed.glob("checkpoints/.partial*"))
            print(f"kill {kill}: last checkpoint {(newest(killed) or Path('none')).stem}{torn}")
        if start(killed).wait() or reference.wait():
            sys.exit("A run failed.")
        first, second = (dict(np.load(str(newest(run)))) for run in (calm, killed))
    names = first.keys() - {"timed"}
    different = [name for name in names if first[name].tobytes() != second[name].tobytes()]
    print(f"At step {second['step']}, {len(different)} of {len(names)} arrays differ in any bit.")
    sys.exit(bool(different))


if __name__ == "__main__":
    main()
