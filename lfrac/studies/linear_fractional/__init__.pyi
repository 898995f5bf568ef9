from . import figures as figures
from .mixture import Mixture as Mixture
from .protocol import flags as flags
from .protocol import split as split
from .published import PUBLISHED as PUBLISHED
from .published import agreement as agreement
from .published import html_table as html_table
from .published import published_cells as published_cells
from .published import rank_agreement as rank_agreement

STUDIES: dict[str, str]
