import os
import subprocess
import sys


def test_a_lasso_is_fitted_where_no_cache_folder_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    # The only folder that Numba may use lies inside a file, which even the superuser cannot write to.
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
    }
    script = (
        "import bayesglm as bg, bayesglm.inference.mcmc.gibbs.sweeps;"
        "print(bg.fit('Sales ~ .', bg.datasets.advertising(), prior=bg.Lasso(5.0), method='map').coef['Newspaper'])"
    )
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | nowhere, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) == 0
