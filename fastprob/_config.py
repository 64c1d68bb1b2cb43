"""What this installation runs on."""

import platform
from importlib.metadata import version

from . import __version__, _kernels
from ._threads import thread_count


def show_config() -> None:
    """Print the instruction set in use, the number of threads and the versions.

    The widest instruction set that the processor runs is chosen at import. Set
    ``FASTPROB_SIMD`` to ``baseline``, ``avx2`` or ``avx512`` beforehand to choose another.

    Examples
    --------
    >>> import fastprob
    >>> fastprob.show_config()
    fastprob ...
    instruction set ...
    threads ...
    """
    facts = {
        "fastprob": __version__,
        "instruction set": f"{_kernels.level} (of {', '.join(_kernels.supported_levels())})",
        "threads": thread_count(),
        "platform": platform.platform(),
        "python": platform.python_version(),
        **{package: version(package) for package in ("numpy", "scipy", "scikit-learn")},
    }
    for name, fact in facts.items():
        print(f"{name:<16} {fact}")
