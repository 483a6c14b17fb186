"""Rebuild the MNIST-389R pool that ships in the package, from MNIST's four IDX files.

Usage: .venv/bin/python scripts/build_mnist389r.py [FOLDER] [-o FILE]
"""

import argparse
import sys
import zipfile
from pathlib import Path

import numpy as np

from beliefnets.data.mnist import POOL_FILE, build_pool
from beliefnets.errors import BeliefnetsError
from beliefnets.storage.atomic import atomic_write


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", help="of the IDX files; by default BELIEFNETS_DATA, or else a download")
    parser.add_argument("-o", "--output", type=Path, default=POOL_FILE)
    arguments = parser.parse_args()
    sums, digits = build_pool(arguments.folder)
    # An .npz written by hand, for a fixed date that makes the bytes repeatable.
    with atomic_write(arguments.output) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in (("sums", sums), ("digits", digits)):
            member = zipfile.ZipInfo(f"{name}.npy")
            member.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(member, "w") as stream:
                np.save(stream, array)
    print(f"Wrote {len(digits)} images to {arguments.output} ({arguments.output.stat().st_size:,} bytes).")


if __name__ == "__main__":
    try:
        main()
    except BeliefnetsError as error:
        sys.exit(f"Error: {error}")
