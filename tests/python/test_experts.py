"""Mixtures of experts, whose rows are shared out by the data."""

import torch
from operator_cases import grouped_product


def ends(*counts):
    return torch.tensor(counts).cumsum(0).int()


def test_any_share_of_any_number_of_rows(backend):
    grouped, matrices = grouped_product(), torch.randn(4, 24, 16)

    def model(x, offsets):
        return grouped(x, matrices.mT, offsets)

    examples = torch.randn(8, 16), ends(2, 2, 2, 2)
    engine = backend.compile(model, examples, shapes={"x": ((1, 40), 16)}, fallback=False)
    for counts in ((0, 0, 1, 0), (1, 0, 1, 1), (40, 0, 0, 0), (0, 0, 0, 9), (11, 11, 11, 7)):
        backend.compare(engine, model, (torch.randn(sum(counts), 16), ends(*counts)))
