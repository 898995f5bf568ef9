import os

from hypothesis import settings

os.environ["LFRAC_OFFLINE"] = "1"
os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("lfrac", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("lfrac")
