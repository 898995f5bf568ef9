from . import figures as figures

STUDIES: dict[str, str]
