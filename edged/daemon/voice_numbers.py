"""Stable numbers for unknown voices. Clusters change as utterances arrive, but an utterance's number must not."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence


def number_clusters(clusters: Iterable[Sequence[str]], numbers: Mapping[str, int]) -> dict[str, int]:
    """Returns, for each utterance id in `clusters`, the number of its cluster.

    That is the most common of the `numbers` that its utterances already have, or else one above all those in use.
    """
    result, last_number = dict[str, int](), max(numbers.values(), default=0)
    for cluster in clusters:
        if counts := Counter(numbers[utterance] for utterance in cluster if utterance in numbers):
            number = counts.most_common(1)[0][0]
        else:
            number = last_number = last_number + 1
        result |= dict.fromkeys(cluster, number)
    return result
