import pytest

import workbench as wb


@pytest.fixture(autouse=True)
def simulator(request):
    """Tests that do not ask for a device say the same on any machine."""
    if "device" not in request.fixturenames:
        wb.init(device="sim")
