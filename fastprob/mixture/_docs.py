"""The parts of a docstring that every mixture shares."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)

SHARED = {
    "{parameters}": """{search parameters}
    weights_prior : float, optional
        The concentration, 1 or more, of a symmetric Dirichlet prior on the weights. With any
        prior, the fit is the posterior mode.""",
    "{search parameters}": """n_components : int, default=1
        At most 10,000.
    tol : float or "auto", default="auto"
        "auto" runs accelerated EM until the remaining gain is negligible. A number runs plain
        EM until a step gains less than `tol` per row.
    max_iter : int or "auto", default="auto"
        The most passes over the data from one start. "auto" is 2,000, or 100 with a numeric `tol`.
    n_init : int or "auto", default="auto"
        "auto" takes up to 30 starts a short way and runs the best on. A number runs that many
        starts to the end.
    fixed : tuple of str, default=()
        Parameters to hold at their initial values, such as ``("weights",)``.
    random_state : int, Generator or RandomState, optional
        Seeds the starts and `sample`.
    warm_start : bool, default=False
        Whether `fit` continues from the last fit.
    verbose : int, default=0
        If positive, show a progress bar.
    weights_init : array_like of shape (n_components,), optional
        The initial weights, equal by default.""",
    "{unknown}": """unknown : {"error", "ignore"}, default="error"
        Whether a category that the fit never met is an error, or a missing answer.""",
    "{mixed parameters}": """families : str or mapping, optional
        One of "gaussian", "poisson", "bernoulli", "categorical" and "multinomial" for all
        columns, or a mapping to those from columns or tuples of columns. Of the rest, numbers
        are Gaussian, booleans Bernoulli, and text categorical. A named column of 0s and 1s counts
        as boolean.
    reg_covar : float or "auto", default="auto"
        Added to every variance. "auto" follows each column's scale, and keeps the variance of a
        rounded column, such as one of whole numbers, at step^2 / (2 pi) or more.
    means_init, variances_init, rates_init, probs_init : optional
        Initial values, shaped as the attributes. If all that apply are given, they are the only
        start.""",
    "{mixed attributes}": """families_ : dict
        Each column's family, by name, or by position if X has no names.
    means_, variances_ : ndarray of shape (n_components, n_gaussian_columns)
    rates_ : ndarray of shape (n_components, n_poisson_columns)
    categories_ : dict
        Each categorical column's categories: sorted, unless it has an order of its own.
    probs_ : dict
        From a Bernoulli column to its probabilities of a 1, of shape (n_components,); from a
        categorical column, or the tuple of a multinomial's, to (n_components, n_outcomes).""",
    "{attributes}": """weights_ : ndarray of shape (n_components,)
    log_likelihood_ : float
        The total over the training rows at the fitted parameters, with every constant.
    history_ : ndarray of shape (n_iter_,)
        The log-likelihood, plus any log prior up to its constant, after each pass.
    n_iter_ : int
        The passes of the winning start, rejected proposals included.
    converged_ : bool
    start_objectives_ : ndarray
        The objective that each start had reached when it ended or was dropped.
    lower_bound_, lower_bounds_ : float, list of float
        As in scikit-learn: the objective per row before the last step, and before each.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Set when X has named columns.""",
}


def with_shared_docs(estimator: Class, shared: dict[str, str] = SHARED) -> Class:
    for marker, text in shared.items():
        if estimator.__doc__:
            estimator.__doc__ = estimator.__doc__.replace(marker, text)
    return estimator
