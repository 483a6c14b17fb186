"""Time beliefnets and its peers in turn, in one run, on real data and trained weights.

Usage: .venv/bin/python scripts/benchmark.py [PART ...] [--device cuda] [--repeats 5] [--quick] [--against COMMIT]

Every library gets one CPU thread, but for the commands. Times are medians over rounds, taken in turn.
Full MNIST comes from BELIEFNETS_DATA or a download. `pip install -e '.[benchmark]'` adds learnergy.
--quick runs only the parts that take a device, at smaller sizes and on the digits that ship in the package.
"""

import argparse
import importlib
import os
import sys

AGAINST = "everyday", "release"
PARTS = ("projection", "step", "scaling", "convolution", "mixtures", "rbm", "commands", "predict", "disk", *AGAINST)
QUICK_NOTE = "This is a quick run: in place of MNIST it has fewer images, the shipped 3s, 8s and 9s enlarged."
THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"by default all: {' '.join(PARTS)}")
    parser.add_argument("--device", help="for our code and torch's peers (default: the CPU, and then any GPU)")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--quick", action="store_true", help="a few minutes, and no download")
    parser.add_argument("--against", default="e5bd83a", metavar="COMMIT", help="for everyday and release (0.3.0)")
    options = parser.parse_args()
    if not set(options.parts) <= set(PARTS) or options.repeats < 1:
        parser.error(f"choose parts from {', '.join(PARTS)}, and at least one repeat")
    # The libraries read these when they are imported.
    os.environ.update(dict.fromkeys(THREAD_LIMITS, "1"))
    import torch

    import beliefnets
    from benchmarks import measuring

    measuring.QUICK = options.quick
    devices = [options.device] if options.device else ["cpu", *["cuda"] * torch.cuda.is_available()]
    try:
        for name in options.parts or PARTS:
            part = importlib.import_module(f"benchmarks.{name}")
            any_device = getattr(part, "ANY_DEVICE", True)
            if options.quick and not (any_device or options.parts):
                continue
            for device in map(torch.device, devices if any_device else ["cpu"]):
                where = torch.cuda.get_device_name(device) if device.type == "cuda" else device
                print(f"\n## {name}, on {where}\n\n{part.__doc__}", flush=True)
                if options.quick and any_device:
                    print(f"\n{QUICK_NOTE}")
                part.run(device, options.repeats, *[options.against] * (name in AGAINST))
    except beliefnets.BeliefnetsError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
