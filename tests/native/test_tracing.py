"""PyTensor's notes of where each variable was made, which the other tests run without."""

import pytensor
import pytensor.tensor as pt

from hydedsl.native.tracing import untraced


def test_they_are_left_out_during_a_call_and_put_back():
    with pytensor.config.change_flags(traceback__limit=8):
        during, after = untraced(pt.scalar)(), pt.scalar()
    assert not any(during.tag.trace)
    assert any(after.tag.trace)
