import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_and_works_from_another_folder(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    source = (
        path for path in ROOT.glob("bayes_damdp/**/*") if path.is_file() and "__pycache__" not in path.parts
    )
    assert shipped == {path.relative_to(ROOT).as_posix() for path in source}
    script = (
        "import bayes_damdp as bd; print(bd.__file__, round(bd.plan(bd.problems.named('chain')).value, 2))"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True
    )
    assert printed.split() == [str(tmp_path / "installed/bayes_damdp/__init__.py"), "3.42"]
