from .demonstration import demo as demo
from .evaluation import Evaluation as Evaluation
from .evaluation import evaluate as evaluate
from .reporting import masks as masks
from .reporting import report as report
from .running import run as run
from .store import Study as Study
