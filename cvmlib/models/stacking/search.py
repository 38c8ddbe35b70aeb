"""Tuning on inner folds: a genetic search for the MLP, and grids for the other learners."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid, cross_val_score

from cvmlib.models.stacking.generator import InnerFolds
from cvmlib.models.stacking.learners import build_voting_classifier, score_log_likelihood

#: Candidate values, by parameter.
Space = Mapping[str, Sequence[Any]]


def run_genetic_search(
    fitness: Callable[[dict[str, Any]], float],
    space: Space,
    *,
    population: int,
    generations: int,
    seed: int,
) -> dict[str, Any]:
    """Search by truncation selection, uniform crossover and one mutation a child on average.

    Args:
        fitness: The score to maximize. It is called once for each distinct candidate.
        space: Candidate values, by parameter.
        population: Candidates in each generation. The better half survives.
        generations: The number of generations, the random first one included.
        seed: Seed of the search.

    Returns:
        The last generation's best parameters.
    """
    rng = np.random.default_rng(seed)
    sizes = [len(values) for values in space.values()]

    def decode_genes(genes: tuple[int, ...]) -> dict[str, Any]:
        return {name: space[name][gene] for name, gene in zip(space, genes, strict=True)}

    def create_child(parents: list[tuple[int, ...]]) -> tuple[int, ...]:
        pair = rng.choice(parents, 2, replace=len(parents) < 2)
        child = np.where(rng.random(len(sizes)) < 0.5, *pair)
        mutated = rng.random(len(sizes)) < 1 / len(sizes)
        return tuple(np.where(mutated, rng.integers(sizes), child).tolist())

    score_genes = cache(lambda genes: fitness(decode_genes(genes)))
    candidates = [tuple(rng.integers(sizes).tolist()) for _ in range(population)]
    for _ in range(generations - 1):
        ranked = sorted(dict.fromkeys(candidates), key=score_genes, reverse=True)
        parents = ranked[: math.ceil(population / 2)]
        candidates = parents + [create_child(parents) for _ in range(population - len(parents))]
    return decode_genes(max(candidates, key=score_genes))


def tune_learner(
    name: str, space: Space, inner: InnerFolds, *, population: int, generations: int, seed: int
) -> dict[str, Any]:
    """Select one learner's parameters by the log loss on the inner folds' real cases.

    Args:
        name: A key of LEARNERS. The MLP gets a genetic search, and the others a grid search.
        inner: The folds. One that trains on a single class is skipped.
        space, population, generations, seed: As for `run_genetic_search`.

    Returns:
        The best parameters; none if every fold was skipped.
    """
    splits = [(train, test) for train, test in inner.splits if np.ptp(inner.labels[train])]
    if not splits:
        return {}
    options = {"cv": splits, "scoring": score_log_likelihood, "error_score": "raise"}

    def score_parameters(parameters: dict[str, Any]) -> float:
        model = build_voting_classifier({name: parameters}, seed=seed)
        return cross_val_score(model, inner.features, inner.labels, **options).mean()

    if name == "MLP":
        return run_genetic_search(
            score_parameters, space, population=population, generations=generations, seed=seed
        )
    return max(ParameterGrid(dict(space)), key=score_parameters)
