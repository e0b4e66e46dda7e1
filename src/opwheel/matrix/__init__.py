"""The typed model of build_matrix.yaml."""

from opwheel.matrix.load import DEFAULT_MATRIX, load_matrix
from opwheel.matrix.model import Matrix
from opwheel.matrix.selector import Point, Selector
from opwheel.matrix.templates import fill, name_values
from opwheel.matrix.values import AUTO

__all__ = ["AUTO", "DEFAULT_MATRIX", "Matrix", "Point", "Selector", "fill", "load_matrix", "name_values"]
