"""`nox` runs the lint and the tests, each in a new environment. `--no-venv` uses the current one."""

import nox

nox.options.sessions = ["lint", "tests"]

TORCH = "torch==2.13.0"
"""The release that the tests' known faults belong to. Users are not held to it."""


@nox.session
def lint(session: nox.Session) -> None:
    if session.venv_backend != "none":
        session.install(TORCH, "-e", ".[test,lint]")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def tests(session: nox.Session) -> None:
    if session.venv_backend != "none":
        session.install(TORCH, "-e", ".[test]")
    session.run("pytest", "-n", "2", *session.posargs)


@nox.session
def models(session: nox.Session) -> None:
    """Whole pretrained models, which are downloaded from the Hugging Face hub."""
    if session.venv_backend != "none":
        session.install(TORCH, "-e", ".[onnx]", "safetensors>=0.5", "transformers>=5")
    session.run("python", "benchmarks/whole_models.py", *session.posargs)
