"""The plot of what adaptation gains during a day."""

from matplotlib.figure import Figure

from edged_tools.evaluation.days import DayResults


def plot_learning_curve(results: DayResults) -> Figure:
    """Returns a plot of the members named against the commands heard, with the static rate for comparison."""
    figure, static, adapted = Figure(), results.rates["static"], results.rates["adapted"]
    axes = figure.subplots()
    percentages = [100 * fraction for fraction in results.curve.values()]
    axes.plot(list(results.curve), percentages, "o-", label=f"adapted ({adapted['visitors_named']:.1%} of visitors)")
    axes.axhline(
        100 * static["members_named"], color="gray", label=f"static ({static['visitors_named']:.1%} of visitors)"
    )
    axes.set(xlabel="commands heard from each speaker", ylabel="members named, %", ylim=(0, 100))
    axes.set(title=f"Adaptation in {results.households} households of {results.size}", xticks=list(results.curve))
    axes.legend(loc="lower right")
    axes.grid(alpha=0.3)
    return figure
