"""The command's flags, and how it ends. Nothing heavy is imported until the flags are read."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, NoReturn

from lfrac import __version__
from lfrac._messages import SPELLING
from lfrac.studies.registry import STUDIES

# These arguments of `fit` are columns of the file, which a flag names.
COLUMN_FLAGS = {
    "groups": "group",
    "qid": "qid",
    "time": "time",
    "sample_weight": "weight",
    "sensitive_features": "sensitive",
    "prices": "price",
}
FLAGS = COLUMN_FLAGS | {"methods": "method", "pos_label": "positive"}


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    spelling = SPELLING.set(_flag)
    try:
        parser = _parser()
        options = parser.parse_args(argv, argparse.Namespace(argv=argv or sys.argv[1:]))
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
        print(f"lfrac: error: {one_line(str(error) or 'there is not enough memory')}", file=sys.stderr)
        return 2
    finally:
        SPELLING.reset(spelling)


def one_line(text: str) -> str:
    """Without line breaks or anything else that steers a terminal."""
    joined = " ".join(line.strip() for line in text.splitlines())
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in joined)


def say(*lines: str) -> None:
    print(*map(one_line, lines), sep="\n", flush=True)


def _flag(keyword: str) -> str:
    if keyword == "like":  # The command has no such flag: it reads new rows like the model's.
        return "the model"
    return f"--{FLAGS.get(keyword, keyword).replace('_', '-')}"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(f"{message} (see `{self.prog} --help`)")


def _whole(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) < 2**32:
            raise argparse.ArgumentTypeError(f"must be a whole number of at least {least}, not {text!r}")
        return int(text)

    return parse


def _workers(text: str) -> int:
    return -1 if text == "-1" else _whole(1)(text)


def _reading_flags() -> argparse.ArgumentParser:
    parser = _Parser(add_help=False)
    add = parser.add_argument_group("reading a file (CSV, TSV, xlsx, Parquet or LIBSVM)").add_argument
    add("--target", metavar="COLUMN", help="the column of labels")
    add("--drop", action="append", metavar="COLUMN", help="leave a column out; repeatable")
    add("--text", action="append", metavar="COLUMN", help="read a column as categories; repeatable")
    add("--missing", action="append", metavar="VALUE", help="what else marks a missing value; repeatable")
    add("--sep", metavar="CHAR", help="the separator, or 'tab'")
    add("--decimal", metavar="MARK", help="the decimal mark, '.' or ','")
    add("--encoding", metavar="NAME", help="such as utf-8 or cp1250")
    add("--header", type=int, metavar="LINE", help="the header's line, from 1; 0 for none")
    add("--sheet", metavar="NAME", help="the workbook's sheet")
    add("--n-features", type=int, metavar="N", help="of a LIBSVM file")
    add("--zero-based", action=argparse.BooleanOptionalAction, help="whether LIBSVM indices start at 0")
    return parser


def _problem_flags() -> argparse.ArgumentParser:
    """These are the flags that `compare` and `fit` share."""
    parser = _Parser(add_help=False)
    add = parser.add_argument
    add("data", nargs="+", metavar="SET|FILE", help="a set such as spambase, or the files of one table")
    add("--metric", default="f1", help="such as f1 (the default), mcc, prbep or 'cost(fp=1, fn=5)'")
    add("--positive", metavar="LABEL", help="the positive class; by default 1, true or yes, else the rarer")
    add("--constraint", action="append", default=[], help="such as 'precision>=0.9'; repeatable")
    add("--seed", type=_whole(0), default=0, metavar="N")
    add("--jobs", type=_workers, default=1, metavar="N", help="workers: 1 by default, -1 for every core")
    add = parser.add_argument_group("columns that are no features").add_argument
    add("--group", metavar="COLUMN", help="keep the rows of each value, such as a customer's, in one fold")
    add("--qid", metavar="COLUMN", help="each row's query, such as its day, for a metric of the top k")
    add("--time", metavar="COLUMN", help="train on earlier rows, and test on later ones")
    add("--weight", metavar="COLUMN", help="how much each row matters")
    add("--sensitive", metavar="COLUMN", help="the groups of a constraint with max_gap or per_group")
    add("--price", action="append", metavar="COLUMN", help="a price known only afterwards; repeatable")
    return parser


def comparing_flags() -> argparse.ArgumentParser:
    """These are the flags of `compare` alone."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    add = parser.add_argument
    add("--method", action="append", metavar="NAME", help="run only this method; repeatable")
    add("--splits", type=_whole(2), metavar="N", help="by default 10, or 5 for large or grouped data")
    add("--out", metavar="FILE.csv", help="write a row for each split and method")
    add("--plot", metavar="FILE.png", help="draw the comparison, as .png, .svg or .pdf")
    return parser


def _parser() -> argparse.ArgumentParser:
    about = "Train classifiers for the metric itself."
    parser = _Parser(prog="lfrac", description=about, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"lfrac {__version__}")
    commands = parser.add_subparsers(dest="command", title="commands")

    def command(name: str, about: str, *parents: Any) -> Callable[..., Any]:
        return commands.add_parser(
            name, help=about, description=about, parents=parents, allow_abbrev=False
        ).add_argument

    reading, problem = _reading_flags(), _problem_flags()
    about = "Compare methods on your data, and print the command that fits the winner."
    command("compare", about, problem, comparing_flags(), reading)

    add = command("fit", "Fit a model to your data, and save it.", problem, reading)
    add("--method", default="ensemble", metavar="NAME", help="any method of compare; by default the ensemble")
    add("--out", required=True, metavar="FILE.skops", help="the file for the model")

    add = command("predict", "Add a saved model's predictions to the rows of a file.", reading)
    add("model", metavar="MODEL", help="the file that `lfrac fit` wrote")
    add("data", nargs="+", metavar="FILE", help="the file or files of new rows, which need no labels")
    add("--at-most", type=_whole(0), metavar="K", help="flag no more rows than the K that promise most")
    add("--out", required=True, metavar="FILE.csv", help="the file for the rows and their predictions")

    add = command("reproduce", "Run the papers' experiments. A stopped run resumes where it left off.")
    add("study", nargs="*", metavar="STUDY", help=f"any of {', '.join(STUDIES)}; by default all")
    add("--quick", action="store_true", help="a few trials on bundled data")
    add("--set", action="append", default=[], metavar="NAME", help="run only this data set; repeatable")
    add("--jobs", type=_workers, default=-1, metavar="N", help="workers: by default -1, for every core")
    add("--out", default="results", metavar="DIR", help="the folder of result files; by default results")
    add("--list", action="store_true", help="describe the studies, and run none")
    return parser
