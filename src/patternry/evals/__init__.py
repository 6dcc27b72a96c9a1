"""Which pattern is best for a task, and which prompts: found by measuring."""

from patternry.evals.comparing import acompare, compare
from patternry.evals.data.cases import Case, load_cases
from patternry.evals.optimizing.optimizer import aoptimize, optimize
from patternry.evals.optimizing.report import Optimization
from patternry.evals.report import Report
from patternry.evals.scoring.base import Run
from patternry.evals.scoring.calls import ExpectedCalls, ForbiddenCalls
from patternry.evals.scoring.graders import Judge
from patternry.evals.tuning.result import Tuning
from patternry.evals.tuning.tuner import atune, tune

__all__ = [
    "Case",
    "ExpectedCalls",
    "ForbiddenCalls",
    "Judge",
    "Optimization",
    "Report",
    "Run",
    "Tuning",
    "acompare",
    "aoptimize",
    "atune",
    "compare",
    "load_cases",
    "optimize",
    "tune",
]
