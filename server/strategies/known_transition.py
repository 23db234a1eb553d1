"""FedAvg that hands every site a fixed matrix. With the true one, it shows how much learning the matrix can gain."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from common.errors import InputError
from common.protocol.messages import Tensors
from common.sections import MethodOptions
from server.matrix_file import read_matrix
from server.roster import Member
from server.strategies.fedavg import Briefing, MethodState, Strategy


class MatrixOptions(MethodOptions):
    path: Path | None = None
    """A matrix file. Without one, the matrix that the scenario used."""


class KnownTransitionStrategy(Strategy):
    Options = MatrixOptions

    def __init__(self, briefing: Briefing) -> None:
        super().__init__(briefing)
        path = self.options.path
        matrix = read_matrix(path, briefing.classes) if path else briefing.known_transition
        if matrix is None:
            raise InputError("method=known_transition needs the matrix of this data. Add method.path=FILE.csv.")
        self._matrix = torch.tensor(matrix, dtype=torch.float32)

    def initial_arrays(self) -> Tensors:
        return {"transition": self._matrix}

    def attach(self, state: MethodState, members: Mapping[str, Member]) -> None:
        if not torch.equal(state.arrays["transition"], self._matrix):
            raise InputError("The matrix has changed since this run began. Restore it, or choose another --out.")
        super().attach(state, members)

    def transition(self) -> Tensor:
        return self._matrix
