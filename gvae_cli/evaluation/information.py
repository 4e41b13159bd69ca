"""Which latent holds which factor: the report's heat map."""

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score

MOST_IMAGES, MOST_LATENTS = 3000, 64
IMAGES_A_BIN, FEWEST_BINS, MOST_BINS = 10, 5, 20


def quantile_bins(values: np.ndarray, bins: int) -> np.ndarray:
    """Equally full bins, unless there are no more distinct values than that."""
    distinct, index = np.unique(values, return_inverse=True)
    return index if len(distinct) <= bins else np.digitize(values, np.quantile(values, np.arange(1, bins) / bins))


def shared_information(codes: np.ndarray, factors: list[np.ndarray]) -> np.ndarray:
    """[N, D] and F of [N] → [D, F]. Mutual information, less what chance gives at this N (Vinh et al., 2010).

    It is 0 for unrelated values, and 1 where the latent's bin tells the factor's.
    """
    codes = codes[:MOST_IMAGES, :MOST_LATENTS]
    bins = int(np.clip(len(codes) // IMAGES_A_BIN, FEWEST_BINS, MOST_BINS))
    truths = [quantile_bins(each[:MOST_IMAGES], bins) for each in factors]

    def share(code: np.ndarray, truth: np.ndarray) -> float:
        return adjusted_mutual_info_score(truth, code, average_method="min") if code.std() and truth.std() else 0.0

    return np.clip([[share(quantile_bins(code, bins), truth) for truth in truths] for code in codes.T], 0, 1)
