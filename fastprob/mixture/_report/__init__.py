"""What an analyst asks of a fitted mixture: standard errors, fit statistics and imputed cells."""
