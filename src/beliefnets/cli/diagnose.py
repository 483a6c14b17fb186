"""Check an RBM's chains: how fast they mix, and how well their moments match some data.

The chains start from independent units, and the second half of their sweeps counts. Give rows that the model was not
trained on, to see how well it generalises.

examples:
  beliefnets diagnose outputs/JOB held_out.fasta -o chains.png
  beliefnets diagnose outputs/JOB/checkpoints/last.ckpt spins.npy --chains 200 --sweeps 5000
"""

__all__ = ["add_arguments", "run"]

from argparse import ArgumentParser, Namespace

from beliefnets.cli.options import add_input, add_model, add_output
from beliefnets.errors import warn
from beliefnets.settings.limits import check_values


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_input(parser)
    add_output(parser, "a .png file to draw the autocorrelation and the moments in")
    parser.add_argument("--chains", type=int, default=1000, help="the number of chains (default: 1000)")
    parser.add_argument("--sweeps", type=int, default=1000, help="the length of each (default: 1000)")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same chains (default: 0)")


def run(arguments: Namespace) -> None:
    import numpy as np

    from beliefnets.cli.inference import batches
    from beliefnets.cli.writing import check_output
    from beliefnets.inference.trained import load

    model, parts = load(arguments.model), []
    target = check_output(arguments.output, (arguments.model, *arguments.input), (".png",))
    model.module.couplings()
    for batch in batches(arguments, model):
        parts.append(batch.x)
        check_values(sum(map(len, parts)), batch.x.shape[1], arguments.input[0])
    found = model.diagnose(np.concatenate(parts), chains=arguments.chains, sweeps=arguments.sweeps, seed=arguments.seed)
    print(f"{'mixing_sweeps':<24}{found.mixing_sweeps:>10.1f}{'' if found.has_mixed else '  (at least)'}")
    print(f"{'mean_correlation':<24}{found.mean_correlation:>10.4f}")
    print(f"{'covariance_correlation':<24}{found.covariance_correlation:>10.4f}")
    if not found.has_mixed:
        warn(f"The chains still remember their state after {found.lags[-1]:,} sweeps. Raise --sweeps.")
    if target is not None:
        from beliefnets.reporting.chains import draw_chains
        from beliefnets.reporting.pictures import save_picture

        save_picture(draw_chains(found), target)
