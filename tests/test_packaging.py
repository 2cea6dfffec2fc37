import shutil
import zipfile

from helpers import ROOT, run_python

FOLDERS = ("reference", "opdb", "reports", "conformance")
SUFFIXES = ("py", "json", "html", "md", "css", "js")


def test_the_wheel_is_whole_and_runs_in_a_repo_with_folders_named_like_ours(tmp_path):
    source, user = tmp_path / "source", tmp_path / "user"
    for name in (*FOLDERS, "src"):
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("*.egg-info"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    built = run_python(tmp_path, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, source)
    assert built.returncode == 0, built.stderr

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(user)
    files = (path for folder in FOLDERS for suffix in SUFFIXES for path in (ROOT / folder).rglob(f"*.{suffix}"))
    ours = {f"dtconform/{path.relative_to(ROOT)}" for path in files}
    assert packed == ours | {f"dtconform/{name}" for name in ("__init__.py", "__main__.py", "py.typed")}

    for folder in FOLDERS:
        (user / f"{folder}.py").write_text("raise SystemExit('this belongs to the user')")
    program = "import dtconform; print(dtconform.__file__, dtconform.run('meta', 'neg', profile='quick').ok)"
    assert run_python(user, "-c", program).stdout == f"{user / 'dtconform' / '__init__.py'} True\n"
