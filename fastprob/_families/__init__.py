"""One file for each family of distributions: its term, M-step, prior, seeds and draws."""
