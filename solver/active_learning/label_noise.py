"""The probability that a label is wrong, under a mixture model of held-out scores.

A correct label follows the softmax of its held-out scores. A wrong one is any other class. Both the
softmax's sharpness and the error rate are averaged over their posterior. Correct labels on a class
border are explained by a low sharpness, and so are not mistaken for errors.
"""

import numpy as np
from scipy.special import softmax

from solver.propagation.class_scores import compute_median_margin, compute_softmax

SHARPNESSES = np.geomspace(0.25, 32, 15)  # the logits per median margin
PRIOR_SHARPNESS, PRIOR_LOG_DEVIATION = 5.0, 1.0
ERROR_RATES = np.geomspace(0.001, 0.4, 14)  # with a log-uniform prior


def compute_error_log_odds(scores: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return (m,) log-odds, given (m, class_count) held-out `scores` and the (m,) given classes."""
    logits, rows = scores / compute_median_margin(scores), np.arange(len(classes))
    given = np.array([compute_softmax(each * logits)[rows, classes] for each in SHARPNESSES])
    rates = ERROR_RATES[:, None, None]
    correct, wrong = (1 - rates) * given, rates * (1 - given) / (scores.shape[1] - 1)
    log_prior = -((np.log(SHARPNESSES / PRIOR_SHARPNESS) / PRIOR_LOG_DEVIATION) ** 2) / 2
    posterior = softmax(np.log(correct + wrong).sum(axis=2) + log_prior)
    return np.tensordot(posterior, np.log(np.maximum(wrong, 1e-30) / correct), axes=2)
