import numpy as np
from numpy.testing import assert_allclose

from fitwell.engine.bfgs import InverseInformation, update_information


def test_the_two_forms_are_inverses_and_meet_the_secant_equation():
    rng = np.random.default_rng(0)
    truth = np.diag([1.0, 2, 3, 4])
    information = 2 * np.eye(4)
    inverse = InverseInformation(lambda gradient: gradient / 2)
    for step in rng.normal(size=(3, 4)):
        update_information(information, step, truth @ step)
        inverse.update(step, truth @ step)
    inverse.update(step, -step)  # a negative curvature
    assert_allclose(information @ step, truth @ step)
    assert_allclose([inverse.solve(column) for column in information], np.eye(4), atol=1e-12)
