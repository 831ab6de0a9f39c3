from .distributed import launch as launch
from .distributed import leads as leads
from .errors import FitError as FitError
from .errors import InputError as InputError
from .errors import LatentfitWarning as LatentfitWarning
from .report import Report as Report
from .report import Stop as Stop
from .settings import FitOptions as FitOptions
