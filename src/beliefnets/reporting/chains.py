"""An RBM's chains: their autocorrelation, and their moments against the data's."""

__all__ = ["draw_chains"]

from matplotlib.figure import Figure

from beliefnets.inference.chains import Diagnosis

_MOST_DOTS = 50_000


def draw_chains(found: Diagnosis) -> Figure:
    figure = Figure((11, 3.6), layout="constrained")
    mixing, *moments = figure.subplots(1, 3)
    mixing.axhline(0, color="#777777", linewidth=0.8)
    mixing.plot(found.lags, found.autocorrelation, color="#0072b2")
    time = f"{'about' if found.has_mixed else 'over'} {found.mixing_sweeps:.0f} sweeps"
    mixing.set(xlabel="Lag, in sweeps", ylabel="Autocorrelation", title=f"The chains mix in {time}")
    pairs = (
        ("Means", found.means, found.mean_correlation),
        ("Covariances", found.covariances, found.covariance_correlation),
    )
    for axes, (name, values, correlation) in zip(moments, pairs, strict=True):
        # The largest are the few that matter, and the rest are thinned.
        order, count = abs(values).max(0).argsort()[::-1], values.shape[1]
        shown = values[:, [*order[: _MOST_DOTS // 10], *order[_MOST_DOTS // 10 :: 1 + count // _MOST_DOTS]]]
        axes.axline((values[0].mean(),) * 2, slope=1, color="#777777", linewidth=0.8, linestyle="--")
        axes.plot(*shown, ".", color="#0072b2", markersize=4, alpha=0.5)
        axes.set(xlabel="Data", ylabel="Samples", title=f"{name}: correlation {correlation:.3f}")
        axes.locator_params(nbins=5)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure
