import numpy as np
import pymc as pm


def build(kind: np.ndarray, x: np.ndarray, y: np.ndarray, N: int, K: int) -> pm.Model:
    blank = np.isnan(kind)
    code = kind[~blank].astype(int) - 1
    with pm.Model() as model:
        share = pm.Dirichlet("share", np.ones(K))
        effect = pm.Normal("effect", 0, 5, shape=K)
        slope = pm.Normal("slope", 0, 5)
        sigma = pm.HalfStudentT("sigma", nu=3, sigma=1)
        pm.Multinomial("counts", len(code), share, observed=np.bincount(code, minlength=K))
        pm.Normal("y_known", effect[code] + slope * x[~blank], sigma, observed=y[~blank])
        pm.NormalMixture("y_blank", share, effect + slope * x[blank, None], sigma, observed=y[blank])
    return model
