"""`lfrac compare` prints the report of a comparison, and the command that fits its winner."""

import shlex
from argparse import Namespace
from pathlib import Path

from matplotlib.figure import Figure

from lfrac._cli.files import check_csv_output, check_output, read_problem
from lfrac._cli.main import comparing_flags, one_line, say
from lfrac.comparison import trials
from lfrac.datasets.writing import atomic_path, write_csv


def run(options: Namespace) -> None:
    if options.out is not None:
        check_csv_output(options.out, options.data)
    if options.plot is not None:
        if not options.plot.lower().endswith((".png", ".svg", ".pdf")):
            raise ValueError(f"--plot must end in .png, .svg or .pdf, not {options.plot!r}")
        check_output(options.plot, options.data)
    problem, name = read_problem(options), ", ".join(options.data)
    n_printed = len(problem.notes)
    result = trials.run(problem, options.method, None, options.splits, options.jobs, verbose=True)
    del result.notes[:n_printed]

    # The report comes first, so that a full disk does not cost it.
    _, shared_flags = comparing_flags().parse_known_args(options.argv[1:])
    fit = shlex.join(["lfrac", "fit", *shared_flags, "--method", result.best_, "--out", "model.skops"])
    say(*repr(result).split("\n"), "", f"To fit {result.best_!r} on all rows and save it:", fit)
    if options.out:
        write_csv(result.trials.assign(data=name), options.out)
    if options.plot:
        figure = Figure(figsize=(9, 1.9 + 0.33 * len(result.table)), layout="constrained")
        result.plot(figure.subplots())
        figure.suptitle(one_line(Path(name).name)[:60], parse_math=False)
        with atomic_path(options.plot) as draft:
            figure.savefig(draft, dpi=150)
