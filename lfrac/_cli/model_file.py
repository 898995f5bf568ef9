"""The file that `lfrac fit` writes and `lfrac predict` reads."""

from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZIP_DEFLATED

import skops.io

from lfrac._checks import listing
from lfrac.datasets.writing import atomic_path

FORMAT = 1
# Beside what skops itself trusts, such as arrays and the estimators of scikit-learn, `lfrac fit` can write
# these types and functions. Saved files name them, so a name that was once here has to stay.
TRUSTED = Path(__file__).with_name("trusted.txt").read_text(encoding="utf-8").split()


class SavedModel(NamedTuple):
    steps: list[Any]  # any encoder, and then the model; a Pipeline would tie the file to one scikit-learn
    labels: list[str]  # the model's classes, as the training file wrote them
    pos_label: Any  # None for more than two classes
    qid: str | None  # the column of queries, if the top k rows of each are to be flagged

    def save(self, path: str) -> None:
        data = skops.io.dumps(self._asdict() | {"format": FORMAT}, compression=ZIP_DEFLATED)
        if foreign := _foreign_types(data):
            raise ValueError(f"cannot save the model: it holds {foreign}, which `lfrac predict` would refuse")
        with atomic_path(path) as draft:
            draft.write_bytes(data)

    @classmethod
    def load(cls, path: str) -> "SavedModel":
        """Open the file without running any code from it."""
        data = Path(path).expanduser().read_bytes()
        try:
            if foreign := _foreign_types(data):
                cause = f"it holds {foreign}, which `lfrac fit` does not write"
            elif (content := skops.io.loads(data, trusted=TRUSTED)).pop("format") == FORMAT:
                return cls(**content)
            else:
                cause = "a later release of lfrac wrote it"
        except Exception:  # Damage can show as an error of any kind.
            cause = "it is damaged, or `lfrac fit` did not write it. A pickle is never opened"
        raise ValueError(f"cannot load the model {path}: {cause}")


def _foreign_types(data: bytes) -> str:
    return listing(sorted(set(skops.io.get_untrusted_types(data=data)).difference(TRUSTED)))
