"""The accuracy and time figures."""

import numpy as np
from experiments import SAMPLE_COUNTS, SAMPLES_BY_DIMENSION
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

DIMENSIONS = list(SAMPLES_BY_DIMENSION)
STYLES = {
    "ASG": {"color": "#0072b2", "marker": "o"},
    "GAPS": {"color": "#d55e00", "marker": "s"},
    "GAPS ±3σ": {"color": "#d55e00", "marker": "s"},
    "GAPS ±1σ": {"color": "#d55e00", "marker": "s", "linestyle": "--", "fillstyle": "none"},
    "one GAPS grid": {"color": "#d55e00", "linestyle": ":"},
    "DM": {"color": "#555555", "marker": "v"},
    "PRS": {"color": "#009e73", "marker": "^"},
    "PGM": {"color": "#cc79a7", "marker": "D"},
    "dissim, all pairs": {"color": "black", "marker": "*"},
}
# The ranges of accuracy that the paper's text gives.
PAPER = {
    1: {"ASG": (0.977, 0.990), "GAPS": (0.946, 0.957), "DM": (0.856, 0.874)},
    2: {"ASG": (0.988, 0.997)},
    4: {"ASG": (0.97, 0.99), "GAPS": (0.93, 0.96)},
}
PANELS = {
    1: ("1: Gaussian mixtures", "samples or cells", SAMPLE_COUNTS),
    2: ("2: random grids", "samples", SAMPLE_COUNTS),
    4: ("4: more dimensions", "dimensions", DIMENSIONS),
}


def draw_curves(ax, number, curves):
    title, label, x = PANELS[number]
    ax.set(title=f"Experiment {title}", xlabel=label, xticks=x)
    for method, values in curves.items():
        ax.plot(x, values.mean(axis=0), label=method, markersize=5, **STYLES[method])


def save(figure, path, handles):
    for ax in figure.axes:
        ax.spines[["top", "right"]].set_visible(False)
    figure.legend(handles=handles, loc="outside lower center", ncols=len(handles), frameon=False)
    figure.savefig(path, dpi=90)


def draw_accuracy(scores, path):
    figure = Figure((9, 6.4), layout="constrained")
    axes = dict(enumerate(figure.subplots(2, 2).flat, start=1))
    for number, ranges in PAPER.items():
        for method, (low, high) in ranges.items():
            axes[number].axhspan(low, high, color=STYLES[method]["color"], alpha=0.15, linewidth=0)
        draw_curves(axes[number], number, scores[number])
        axes[number].set_ylabel("accuracy")

    ax = axes[3]
    for (name, values), claim, style in zip(
        scores[3].items(), (0.98, 0.99), (":", "-"), strict=True
    ):
        ax.ecdf(values.ravel(), complementary=True, color="#0072b2", linestyle=style, label=name)
        ax.plot(claim, np.mean(values > claim), "kx")
    claims = Line2D([], [], color="black", marker="x", linestyle="", label="the paper's claim")
    ax.legend(handles=[*ax.get_legend_handles_labels()[0], claims], frameon=False)
    ax.set(title="Experiment 3: discs", xlabel="accuracy of ASG", ylabel="share of seeds above")
    ax.locator_params(axis="x", nbins=5)
    ax.set_ylim(0, 1.05)
    band = Patch(color="grey", alpha=0.25, linewidth=0, label="the paper's range, by colour")
    save(figure, path, [*axes[1].get_legend_handles_labels()[0], band])


def draw_times(times, path):
    figure = Figure((9, 3.8), layout="constrained")
    axes = figure.subplots(1, len(times), sharey=True)
    for ax, (number, curves) in zip(axes, times.items(), strict=True):
        draw_curves(ax, number, {method: values * 1e6 for method, values in curves.items()})
        ax.title.set_fontsize(11)
    axes[0].set(yscale="log", ylabel="microseconds per pair")
    save(figure, path, axes[0].get_legend_handles_labels()[0])
