from . import adaptive as adaptive
from . import datasets as datasets
from . import linear as linear
from . import metrics as metrics
from . import plots as plots
from . import schema as schema
from . import studies as studies
from . import utility as utility
from .adaptive.classifier import AdaptiveSurrogateClassifier as AdaptiveSurrogateClassifier
from .adaptive.projection import project as project
from .comparison.report import Comparison as Comparison
from .comparison.trials import compare as compare
from .datasets.catalogue import load_dataset as load_dataset
from .datasets.reading import read_data as read_data
from .decisions.constraints import Constraint as Constraint
from .decisions.operating import OperatingPoint as OperatingPoint
from .decisions.operating import operating_point as operating_point
from .decisions.scoring import score as score
from .decisions.scoring import scorer as scorer
from .decisions.thresholds import best_threshold as best_threshold
from .ensemble.classifier import MetricEnsembleClassifier as MetricEnsembleClassifier
from .linear.profile import SurrogateProfile as SurrogateProfile
from .metrics.base import BlackBox as BlackBox
from .metrics.counts import LinearFractional as LinearFractional
from .schema.encoding import TableEncoder as TableEncoder
from .tuning.linear import MetricClassifier as MetricClassifier
from .tuning.plugin import PluginClassifier as PluginClassifier
from .utility.calibration import check_calibration as check_calibration
from .utility.classifier import SurrogateUtilityClassifier as SurrogateUtilityClassifier

__version__: str
__all__: list[str]
