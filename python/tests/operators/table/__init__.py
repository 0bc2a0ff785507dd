"""The samples of every operator, by family."""

from . import creation, indexing, networks, pointwise, products, reductions, shapes

OPS = [op for family in (creation, indexing, networks, pointwise, products, reductions, shapes) for op in family.OPS]
