from . import figures as figures
from . import methods as methods
from . import tasks as tasks

STUDIES: dict[str, str]
