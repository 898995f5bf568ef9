"""`lfrac reproduce`."""

import sys
from argparse import Namespace
from functools import cache

from tqdm import tqdm

from lfrac._cli.main import one_line
from lfrac.studies.registry import STUDIES, get_study
from lfrac.studies.results import stored
from lfrac.studies.runner import Study, open_results, reproduce


def run(options: Namespace) -> None:
    studies = [get_study(name) for name in dict.fromkeys(options.study or STUDIES)]
    if options.list:
        for study in studies:
            print(f"{study.name}: {study.description}\n    sets: {', '.join(study.sets) or 'none to choose'}")
        return
    known = dict.fromkeys(name for study in studies for name in study.sets)
    if unknown := [name for name in options.set if name not in known]:
        names = ", ".join(study.name for study in studies)
        raise ValueError(f"no set {unknown[0]!r} in {names}; the sets are {', '.join(known) or 'fixed'}")
    studies = [study for study in studies if not options.set or set(options.set) & set(study.sets)]
    for study in studies:  # find a clash now, and not after the first study's hour
        open_results(study, options.out, options.quick)

    @cache  # so that each message is told once
    def tell(message: str) -> None:
        tqdm.write(f"lfrac: {one_line(message)}", file=sys.stderr)

    done = 0
    for study in studies:
        sets = [name for name in options.set if name in study.sets]
        frame = reproduce(
            study,
            out=options.out,
            quick=options.quick,
            sets=sets,
            n_jobs=options.jobs,
            progress=True,
            notify=tell,
        )
        if len(frame):
            done += 1
            print(f"{study.name}: {study.description}\n\n{study.summary(frame)}\n")
            print(f"{len(frame):,} rows are in {study.path(options.out, options.quick)}\n", flush=True)
    if not done:
        raise ValueError("nothing was run: none of the data sets is at hand")
    _print_headlines(studies)


def _print_headlines(studies: list[Study]) -> None:
    rows = [row for study in studies if study.headlines for row in study.headlines(stored(study.name))]
    if rows:
        print('The papers\' main figures. "Ours" is the stored full run of lfrac, not the run above.\n')
        width = max(len(row.figure) for row in rows)
        print(f"{'':<{width}}  published    ours")
        for row in rows:
            print(f"{row.figure:<{width}}  {row.published:>9.3f}  {row.reproduced:>6.3f}")
