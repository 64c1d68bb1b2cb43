from .special import evaluate as evaluate
