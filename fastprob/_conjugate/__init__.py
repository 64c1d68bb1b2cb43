"""The algebra of conjugate priors, shared by `fastprob.bayes` and the variational mixtures.

Every function is pure, checks nothing, and broadcasts over leading axes (the components).
A log normaliser is the log of the integral of the unnormalised density, so the log evidence is
the posterior's minus the prior's, plus the data's own constants. ``kl_divergence(q, p)`` is
E_q[log q - log p].
"""
