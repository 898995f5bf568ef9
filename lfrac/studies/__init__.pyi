from . import adaptive_surrogates as adaptive_surrogates
from . import baselines as baselines
from . import linear_fractional as linear_fractional
from .figures import curves as curves
from .figures import diagram as diagram
from .figures import dots as dots
from .figures import panels as panels
from .figures import show as show
from .figures import sliders as sliders
from .results import load as load
from .results import stored as stored
from .runner import dataset as dataset
from .runner import recompute as recompute
from .runner import reproduce as reproduce
from .study import Study as Study
from .summaries import gains as gains
from .summaries import leads as leads
from .summaries import means as means
from .summaries import summarise as summarise
from .summaries import table as table

__all__: list[str]
