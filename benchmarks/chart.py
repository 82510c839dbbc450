"""The chart: how many times as fast as each peer, on a scale where half and double are alike."""

from matplotlib.figure import Figure as Canvas

AHEAD, BEHIND, INK = "#2b6cb0", "#c05621", "#333333"


def draw(figures, path):
    shown = [figure for figure in figures if figure.charted][::-1]
    speeds = [each.ratio if each.unit.endswith("/s") else 1 / each.ratio for each in shown]
    labels = [f"{each.work}\nbeside {each.peer}" for each in shown]
    canvas = Canvas(figsize=(9, 1.1 + 0.48 * len(shown)), layout="constrained")
    axes = canvas.subplots()
    colours = [AHEAD if speed >= 1 else BEHIND for speed in speeds]
    bars = axes.barh(labels, [speed - 1 for speed in speeds], 0.55, left=1, color=colours)
    axes.bar_label(bars, [f"{speed:.2f}" for speed in speeds], padding=4, color=INK)
    axes.set_xscale("log", base=2)
    axes.set_xlim(min([*speeds, 1]) / 1.5, max([*speeds, 1]) * 1.5)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color=INK, linewidth=1)
    axes.set_xlabel("Leasewright's speed as a multiple of the peer's (above 1 is faster)")
    axes.tick_params(axis="y", length=0, labelsize=9)
    axes.spines[["top", "right", "left"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    canvas.savefig(path, dpi=130)
