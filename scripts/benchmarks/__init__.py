"""The parts of scripts/benchmark.py. Each has `run(device, repeats)`."""
