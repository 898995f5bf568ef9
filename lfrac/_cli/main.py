"""The command's flags, and how it ends. Nothing heavy is imported until the flags are read."""

import argparse
import errno
import io
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

from lfrac import __version__
from lfrac._messages import SPELLING
from lfrac.studies.registry import STUDIES

FLAGS = {"groups": "group", "methods": "method", "pos_label": "positive"}
FLAGS |= {"sample_weight": "weight", "sensitive_features": "sensitive"}


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    spelling = SPELLING.set(_flag)
    try:
        parser = _parser()
        options = parser.parse_args(argv)
        if options.command is None:
            parser.print_help()
        else:
            import_module(f"lfrac._cli.{options.command}").run(options)
        sys.stdout.flush()
        return 0
    except KeyboardInterrupt:
        print("\nlfrac: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError, MemoryError) as error:
        is_output = getattr(error, "errno", None) == errno.ENOSPC and not getattr(error, "filename", None)
        message = f"cannot write to standard output: {error}" if is_output else str(error)
        print(f"lfrac: error: {one_line(message or 'there is not enough memory')}", file=sys.stderr)
        return 2
    finally:
        SPELLING.reset(spelling)


def one_line(text: str) -> str:
    """Without line breaks or anything else that steers a terminal."""
    joined = " ".join(line.strip() for line in text.splitlines())
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in joined)


def _flag(keyword: str) -> str:
    return f"--{FLAGS.get(keyword, keyword).replace('_', '-')}"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see `{self.prog} --help`)")


def _whole(wanted: str, accept: Callable[[int], bool]) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.removeprefix("-").isdecimal() or not accept(int(text)):
            raise argparse.ArgumentTypeError(f"must be {wanted}, not {text!r}")
        return int(text)

    return parse


def _parser() -> argparse.ArgumentParser:
    about = "Train classifiers for the metric itself."
    parser = _Parser(prog="lfrac", description=about, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"lfrac {__version__}")
    commands = parser.add_subparsers(dest="command", title="commands")
    jobs = _whole("a number of workers, or -1 for every core", lambda n: n > 0 or n == -1)

    about = "Compare methods on a named data set or on your own file, and print Python for the best."
    example = "example: lfrac compare churn.csv --target churned --metric 'cost(fp=1, fn=5)'"
    compare = commands.add_parser(
        "compare", help=about, description=about, epilog=example, allow_abbrev=False
    )
    add = compare.add_argument
    add(
        "data",
        nargs="+",
        metavar="SET|FILE",
        help="a set such as spambase, or the file or files of one table",
    )
    add("--metric", default="f1", help="such as f1 (the default), jaccard, mcc, prbep or 'f_beta(2)'")
    add("--positive", metavar="LABEL", help="the positive class; by default 1, true or yes, else the rarer")
    add("--method", action="append", default=[], metavar="NAME", help="run only this method; repeatable")
    add(
        "--splits",
        type=_whole("a whole number of at least 2", lambda n: n >= 2),
        metavar="N",
        help="by default 10, or fewer for large data",
    )
    add("--seed", type=_whole("from 0 to 2**32 - 1", lambda n: 0 <= n < 2**32), default=0, metavar="N")
    add("--jobs", type=jobs, default=1, metavar="N", help="workers: 1 by default, -1 for every core")
    add("--out", metavar="FILE.csv", help="write a row for each split and method")
    add("--plot", metavar="FILE.png", help="draw the comparison, as .png, .svg or .pdf")
    add(
        "--constraint",
        action="append",
        default=[],
        metavar="BOUND",
        help="such as 'precision>=0.9' or 'positive_rate,max_gap=0.02'; repeatable",
    )
    add = compare.add_argument_group("columns that are no features").add_argument
    add("--group", metavar="COLUMN", help="keep the rows of each value, such as a customer's, in one fold")
    add("--qid", metavar="COLUMN", help="each row's query, such as its day, for a metric of the top k")
    add("--time", metavar="COLUMN", help="train on earlier rows, and test on later ones")
    add("--weight", metavar="COLUMN", help="how much each row matters")
    add("--sensitive", metavar="COLUMN", help="the groups of a constraint with max_gap or per_group")
    add = compare.add_argument_group("reading a file (CSV, TSV, xlsx, Parquet or LIBSVM)").add_argument
    add("--target", metavar="COLUMN", help="the column of labels")
    add("--drop", action="append", metavar="COLUMN", help="leave a column out; repeatable")
    add("--text", action="append", metavar="COLUMN", help="read a column as categories; repeatable")
    add("--missing", action="append", metavar="VALUE", help="a further spelling of a gap; repeatable")
    add("--sep", metavar="CHAR", help="the separator, or 'tab'")
    add("--decimal", metavar="MARK", help="the decimal mark, '.' or ','")
    add("--encoding", metavar="NAME", help="such as utf-8 or cp1250")
    add("--header", type=int, metavar="LINE", help="the header's line, from 1; 0 for none")
    add("--sheet", metavar="NAME", help="the workbook's sheet")
    add("--n-features", type=int, metavar="N", help="of a LIBSVM file")
    add("--zero-based", action=argparse.BooleanOptionalAction, help="whether LIBSVM indices start at 0")

    about = "Run the papers' experiments. A run that was stopped resumes where it left off."
    add = commands.add_parser("reproduce", help=about, description=about, allow_abbrev=False).add_argument
    add("study", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}; by default all")
    add("--quick", action="store_true", help="a few trials on bundled data")
    add("--set", action="append", default=[], metavar="NAME", help="run only this data set; repeatable")
    add("--jobs", type=jobs, default=-1, metavar="N", help="workers: by default -1, for every core")
    add("--out", default="results", metavar="DIR", help="the folder of result files; by default results")
    add("--list", action="store_true", help="describe the studies, and run none")
    return parser
