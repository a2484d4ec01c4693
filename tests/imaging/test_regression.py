import numpy as np

from parkpet.imaging.registration.regression import Regressors


def test_gains_are_the_least_squares_of_what_is_known_and_zero_for_what_is_not():
    rng = np.random.default_rng(0)
    rows, values = rng.random((5, 4000), np.float32), rng.random((2, 4000), np.float32)
    known = np.arange(4000) >= 2500
    rows[-1, known], values[:, ~known] = 0, np.nan
    expected = np.linalg.lstsq(rows[:, known].T, values[:, known].T)[0]
    gains = Regressors.of(rows).fit(values, known)
    np.testing.assert_allclose(gains, expected, atol=1e-4)
    np.testing.assert_allclose(gains[-1], 0, atol=1e-8)
