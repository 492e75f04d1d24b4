from .errors import InputError as InputError
from .io.images import open_image as open_image
from .io.results import read_result as read_result
from .pipeline.export import export as export
from .pipeline.info import info as info
from .pipeline.measure import measure as measure
from .result import Result as Result
from .stack import Stack as Stack
