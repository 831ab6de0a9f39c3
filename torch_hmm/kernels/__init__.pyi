from . import autoregression as autoregression
from . import gaussian as gaussian
from . import simplex as simplex
from .choice import Fusable as Fusable
from .choice import can_fuse as can_fuse
from .choice import tracked as tracked
