"""Has NumPy read the copies of its own archive that `cargo test --test files` wrote.

Usage: read_npz.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np

FIXTURE = Path(__file__).parent.parent / "fixtures" / "foreign" / "stored.npz"


def main(folder: Path) -> None:
    expected = np.load(FIXTURE)
    for name in ["stored.npz", "compressed.npz"]:
        found = np.load(folder / name)
        np.testing.assert_equal(dict(found), dict(expected))
        print(f"{name}: compared {len(found)} arrays")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
