import shutil
import subprocess
import sys

from tests.support import ROOT

PROGRAM = """
from probgraph import bijectors as bij, distributions as dist
from probgraph.distributions.univariate import normal

print(normal.__file__, bij.__file__, dist.Normal(bij.Exp().forward(0.0), 2.0).mean(), sep="\\n")
"""


def test_a_checkout_without_symbolic_links_imports(tmp_path):
    folders = ["bijectors", "distributions"]
    shutil.copytree(ROOT / "probgraph", tmp_path / "probgraph", ignore=lambda *_: folders)
    for name in folders:
        shutil.copytree(ROOT / name, tmp_path / name)
        # What Git writes in the place of a link, with core.symlinks=false.
        (tmp_path / "probgraph" / name).write_text(f"../{name}")
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, text=True)
    files = [tmp_path / "distributions/univariate/normal.py", tmp_path / "bijectors/__init__.py"]
    assert printed.splitlines() == [*map(str, files), "1.0"]
