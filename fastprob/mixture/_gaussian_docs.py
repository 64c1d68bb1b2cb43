"""The parts of a docstring that the two Gaussian mixtures share."""

from ._docs import Class, with_shared_docs

SHARED = {
    "{parameters}": """n_components : int, default=1
        At most 10,000.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one matrix for all, a variance for each component and
        column, or a variance for each component.
    tol : float or "auto", default="auto"
        "auto" runs accelerated EM until the remaining gain is negligible. A number runs plain
        EM until `lower_bound_` moves by less, iterate for iterate as scikit-learn does.
    reg_covar : float or "auto", default="auto"
        Added to every variance. "auto" is 1e-6, but follows the scale of a column where that
        would swamp a variance or vanish beside it.
    max_iter : int or "auto", default="auto"
        The most passes over the data from one start. "auto" is 2,000, or 100 with a numeric `tol`.
    n_init : int or "auto", default=1
        The number of starts. One with a collapsed component wins only if all have one. "auto"
        takes up to 30 starts a short way and runs the best on.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Start from the clusters of k-means, its seeds, random responsibilities or random rows.
    weights_init : array_like of shape (n_components,), optional
    means_init : array_like of shape (n_components, n_features), optional
    precisions_init : array_like, optional
        Shaped as `precisions_`. With `means_init` too, this is the only start, and the weights
        are equal by default.
    fixed : tuple of str, default=()
        Any of "weights", "means" and "precisions" (or "covariances"), to hold at their initial
        values.
    random_state : int, Generator or RandomState, optional
        Seeds the starts and `sample`.
    warm_start : bool, default=False
        Whether `fit` continues from the last fit.
    verbose : int, default=0
        If positive, show a progress bar.
    verbose_interval : int, default=10
        Accepted for scikit-learn's sake. The bar keeps its own pace.""",
    "{attributes}": """weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        Of shape (n_components, n_features, n_features) if "full", (n_features, n_features) if
        "tied", (n_components, n_features) if "diag", and (n_components,) if "spherical".
    log_likelihood_ : float
        The total of `score_samples` over the training rows.
    n_iter_ : int
        The passes of the winning start, rejected proposals included.
    converged_ : bool
    start_objectives_ : ndarray
        The objective that each start had reached when it ended or was dropped.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Set when X has named columns.""",
}


def with_gaussian_docs(estimator: Class) -> Class:
    return with_shared_docs(estimator, SHARED)
