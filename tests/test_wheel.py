import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from sb3_treegen import TreeGenDQN

ROOT = Path(__file__).parents[1]


def test_the_wheel_solves_cartpole_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "*build", "*.egg-info", "__pycache__"))
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True)
    (wheel,) = source.glob("dist/*.whl")
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-deps", "--target", site, wheel], check=True)
    assert {path.name.split("-")[0] for path in site.iterdir()} == {"sb3_treegen", "bin"}
    for folder, installed in (("sb3_treegen", ""), ("zoo_configs", "zoo_configs")):
        for path in (source / folder).rglob("*.*"):
            assert (site / "sb3_treegen" / installed / path.relative_to(source / folder)).exists()

    script = (
        ROOT / "examples" / "cartpole.py"
    ).read_text() + "import sb3_treegen; print(sb3_treegen.__file__)"
    environment = {**os.environ, "PYTHONPATH": str(site), "NUMBA_CACHE_DIR": ""}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert str(site) in output
    assert int(re.search(r"Mean return (\d+)", output)[1]) >= 475
    assert list(site.glob("sb3_treegen/search/__pycache__/*.nbi")), "the compiled search is cached on disk"
    model = TreeGenDQN.load(tmp_path / "treegen_cartpole")
    assert (model.num_timesteps, model.policy.search_form) == (10_000, "compiled")
    assert model.policy.rule.trust > 0.8
