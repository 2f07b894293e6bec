"""The results of a run as a table and a chart."""

from typing import NamedTuple

HEADER = "| Workload | logitkit | Fastest peer | Its time | Ratio |\n|---|--:|---|--:|--:|"


class Result(NamedTuple):
    workload: str
    own: float | None
    peer: str | None
    peers_time: float | None

    @classmethod
    def of(cls, workload, times):
        peers = {name: seconds for name, seconds in times.items() if name != "logitkit"}
        peer = min(peers, key=peers.get, default=None)
        return cls(workload, times.get("logitkit"), peer, peers.get(peer))

    @property
    def ratio(self):
        return self.own and self.peers_time and self.peers_time / self.own

    def row(self):
        own = duration(self.own) if self.own else "failed"
        if not self.ratio:
            return f"| {self.workload} | {own} | None reaches the gap in time | | |"
        cells = self.workload, own, self.peer, duration(self.peers_time), f"{self.ratio:.1f}"
        return f"| {' | '.join(cells)} |"


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def draw(results, path):
    from matplotlib.figure import Figure

    results = sorted((each for each in results if each.ratio), key=lambda each: each.ratio)
    figure = Figure((7, 0.8 + 0.2 * len(results)), layout="constrained")
    ax, ratios = figure.subplots(), [each.ratio for each in results]
    bars = ax.barh(
        [each.workload for each in results],
        [ratio - 1 for ratio in ratios],
        left=1,
        color=["#2b6cb0" if ratio >= 1 else "#c05621" for ratio in ratios],
    )
    for bar, each in zip(bars, results, strict=True):
        place = max(each.ratio, 1) * 1.04, bar.get_center()[1]
        ax.annotate(f"{each.ratio:.1f}  {each.peer}", place, va="center", fontsize=7.5)
    ticks = [0.5, 1, 2, 5, 10, 20, 50]
    ax.set(xscale="log", xlim=(0.5, max(ratios) * 6), ylim=(-0.7, len(results) - 0.3))
    ax.set_xticks(ticks, map("{:g}".format, ticks))
    ax.minorticks_off()
    ax.tick_params(labelsize=8)
    ax.set_xlabel("The fastest peer's time over logitkit's")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)
