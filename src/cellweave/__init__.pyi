from .errors import InputError as InputError
from .io.images import open_image as open_image
from .io.results import read_result as read_result
from .pipeline.info import info as info
from .result import Result as Result
from .stack import Stack as Stack
