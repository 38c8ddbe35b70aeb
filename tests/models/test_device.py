from unittest.mock import Mock

import pytest
import torch

from cvmlib.models.common.device import get_device, use_mixed_precision


@pytest.fixture
def launch_kernel(monkeypatch):
    """Mock a visible GPU, and return the mock of the first kernel that runs on it."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "GTX 1080")
    monkeypatch.setattr(torch, "ones", Mock())
    get_device.cache_clear()
    yield torch.ones
    get_device.cache_clear()


def test_a_supported_gpu_is_used(launch_kernel):
    assert get_device().type == "cuda"


def test_an_unsupported_gpu_falls_back_to_the_cpu(launch_kernel):
    message = "CUDA error: no kernel image is available for execution on the device"
    launch_kernel.side_effect = torch.AcceleratorError(message)
    with pytest.warns(UserWarning, match="does not support GTX 1080"):
        assert get_device().type == "cpu"
    assert use_mixed_precision().device == "cpu"


def test_another_gpu_error_is_raised(launch_kernel):
    launch_kernel.side_effect = torch.OutOfMemoryError("CUDA out of memory")
    with pytest.raises(torch.OutOfMemoryError):
        get_device()
