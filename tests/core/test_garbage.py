import gc

import pytest

from fitwell.core.garbage import THRESHOLDS, seldom_collected


@pytest.mark.parametrize(("before", "meanwhile"), [((700, 10, 10), THRESHOLDS), ((0, 10, 10), (0, 10, 10))])
def test_the_users_thresholds_come_back_and_collection_that_is_off_stays_off(before, meanwhile):
    usual = gc.get_threshold()
    gc.set_threshold(*before)
    try:
        with seldom_collected():
            assert gc.get_threshold() == meanwhile
        assert gc.get_threshold() == before
    finally:
        gc.set_threshold(*usual)
