"""Hill climbing over the ordered values of one hyperparameter."""

from collections.abc import Callable, Sequence


def search_hyperparameter[Value, Result](
    values: Sequence[Value], run_trial: Callable[[Value], tuple[float, Result]]
) -> tuple[Value, float, Result]:
    """Start at the middle value and step while the score rises. Return the best trial."""
    start_index = best_index = len(values) // 2
    best_score, best_result = run_trial(values[start_index])
    for step in (1, -1):
        while 0 <= best_index + step < len(values):
            score, result = run_trial(values[best_index + step])
            if score <= best_score:
                break
            best_index, best_score, best_result = best_index + step, score, result
        if best_index != start_index:
            break
    return values[best_index], best_score, best_result
