"""Which of a batch of independent proposals each chain visits."""

from itertools import compress

import numpy as np

from bayesglm.inference.mcmc.chains import Screen
from bayesglm.numerics import Array

type Move = tuple[int, int]


class Walks:
    """A screen judges many moves at once. A rejection changes a path for only a few steps, which are judged too.

    Each move is judged once, so these are the chains that judging them one by one would give.
    """

    def __init__(self, proposals: Array, screen: Screen | None) -> None:
        """`proposals` is (chains, steps, size). Each chain starts at its first."""
        self._points, self._length, self._screen = proposals.reshape(-1, proposals.shape[2]), proposals.shape[1], screen
        self._judged: set[Move] = set()
        self._rejected: set[Move] = set()

    def places(self, log_weights: Array, hurdles: Array) -> Array:
        """Where each chain is after each step. It moves to a proposal whose hurdle is above its own log weight."""
        weights, clears = log_weights.ravel().tolist(), hurdles.ravel().tolist()
        visited, length, rejected = bytearray(len(weights)), self._length, self._rejected

        def walk_on(at: int) -> list[Move]:
            """Until the chain ends, or rejoins its old path."""
            moves, level, visited[at] = [], weights[at], True
            for step in range(at + 1, (at // length + 1) * length):
                if clears[step] > level and not (rejected and (at, step) in rejected):
                    moves.append((at, step))
                    if visited[step]:
                        break
                    at, level, visited[step] = step, weights[step], True
                else:
                    visited[step] = False
            return moves

        moves = [move for start in range(0, len(weights), length) for move in walk_on(start)]
        while self._screen and (new := [move for move in dict.fromkeys(moves) if move not in self._judged]):
            self._judged.update(new)
            refused = list(compress(new, self._screen.rejects(*self._points[np.array(new).T])))
            rejected.update(refused)
            moves = [move for start, _ in refused if visited[start] for move in walk_on(start)]
        return np.maximum.accumulate(np.frombuffer(visited, bool).reshape(-1, length) * np.arange(length), axis=1)
