"""Simulated readers of synthetic cases, to test the analysis. They are never saved as answers."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from cvmlib.anatomy.stages import STAGES
from cvmlib.explore.reader_study import Answer, Item, Plan


def simulate_readers(
    *,
    reader_count: int = 3,
    film_count: int = 120,
    adoption_rate: float = 0.5,
    time_ratio: float = 0.8,
    seed: int = 0,
) -> tuple[Plan, list[Answer]]:
    """Simulate a finished study whose readers are less accurate than its model.

    Args:
        reader_count, film_count: The study's size.
        adoption_rate: The probability that a helped reader gives the model's stage.
        time_ratio: The median time on a film with help, over the time without.
        seed: The random seed.

    Returns:
        The plan and the answers, all marked as synthetic or simulated.
    """
    rng, true = np.random.default_rng(seed), np.arange(film_count) % len(STAGES)

    def sample_stages(error_sd: float) -> Any:
        return np.take(STAGES, rng.normal(true, error_sd).round().astype(int), mode="clip")

    advice = sample_stages(0.4)
    items = [
        Item(case=f"synthetic-{index}", true=stage, advice=advice[index], confidence=0.8)
        for index, stage in enumerate(sample_stages(0))
    ]
    plan = Plan(source="a simulated model", synthetic=True, seed=seed, items=items)
    answers = []
    for reader in range(reader_count):
        for round_name in plan.rounds:
            helped = round_name == "helped"
            adopts = rng.random(film_count) < (adoption_rate if helped else 0)
            stages = np.where(adopts, advice, sample_stages(0.8))
            times = rng.lognormal(np.log(10 * (time_ratio if helped else 1)), 0.3, film_count)
            answers += [
                Answer(
                    reader=f"Simulated reader {reader + 1}",
                    round=round_name,
                    case=item.case,
                    stage=stage,
                    seconds=seconds,
                    at=datetime.fromtimestamp(0, UTC),
                    simulated=True,
                )
                for item, stage, seconds in zip(items, stages, times, strict=True)
            ]
    return plan, answers
