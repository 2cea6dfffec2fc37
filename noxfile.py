"""`nox` runs the lint and the tests, each in a new environment. `--no-venv` uses the current one."""

import time
from pathlib import Path

import nox

nox.options.sessions = ["lint", "tests"]

TORCH = "torch==2.13.0"
"""The release that the tests' known faults belong to. Users are not held to it."""
NIGHTLY_EXAMPLES = 5


def install(session: nox.Session, *requirements: str) -> None:
    if session.venv_backend != "none":
        session.install(*requirements)


@nox.session
def lint(session: nox.Session) -> None:
    install(session, TORCH, "-e", ".[test,lint]")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    install(session, TORCH, "-e", ".[test]")
    session.run("pytest", "-n", "2", *session.posargs)


@nox.session
@nox.parametrize(("python", "torch"), [("3.11", "2.14.*"), ("3.12", "2.13.0")], ids=["torch-2.14", "python-3.12"])
def compatibility(session: nox.Session, torch: str) -> None:
    """The tests on another torch, and on another Python."""
    install(session, f"torch=={torch}", "-e", ".[test]")
    session.run("pytest", "-n", "2", *session.posargs)


@nox.session
def models(session: nox.Session) -> None:
    """Whole pretrained models, which are downloaded from the Hugging Face hub."""
    install(session, TORCH, "-e", ".[onnx]", "safetensors>=0.5", "transformers>=5")
    session.run("python", "benchmarks/whole_models.py", *session.posargs)


@nox.session
def nightly(session: nox.Session) -> None:
    """`-- [HISTORY SITE] [options of dtconform run]`: add a run to the history, report, and fail on a regression."""
    named = len(session.posargs) >= 2 and not any(word.startswith("-") for word in session.posargs[:2])
    history, site, *options = session.posargs if named else ["runs/nightly", "runs/site", *session.posargs]
    install(session, TORCH, "-e", ".[test]")
    Path(history).mkdir(parents=True, exist_ok=True)
    earlier = sorted(run.parent for run in Path(history).glob("*/run.json"))
    tonight = Path(history, time.strftime("%Y%m%d-%H%M%S", time.gmtime()))

    exploring = f"--examples={NIGHTLY_EXAMPLES}", f"--seed={int(time.time())}", f"--replay={history}"
    session.run("dtconform", "run", *exploring, f"--out={tonight}", "--exit-zero", *options)
    session.run("dtconform", "report", history, f"--out={site}")
    if earlier:
        session.run("dtconform", "diff", earlier[-1], tonight)
