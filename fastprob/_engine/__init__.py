"""Row sources, the sweep's driver, the EM loop and its starts. No estimator and no family."""
