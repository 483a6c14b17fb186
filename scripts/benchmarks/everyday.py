"""The default classifiers on a table and on digits, beside an earlier commit. Times are those of the CPU."""

from benchmarks import release

ANY_DEVICE = False


def run(device, repeats, commit):
    release.run(device, repeats, commit, everyday=True)
