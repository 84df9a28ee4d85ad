import pytest

from hubwarp import cli
from hubwarp.errors import is_out_of_memory

FULL_CARD = [
    "CUDA error: out of memory\nSearch for `cudaErrorMemoryAllocation' in the documentation",
    "CUDA driver error: out of memory",
    "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    "a CUDA kernel failed: out of memory",
]


def fail_a_command(monkeypatch, message):
    def app(**_):
        raise RuntimeError(message)

    monkeypatch.setattr(cli, "app", app)
    monkeypatch.setattr(cli, "spare_the_collector", lambda: None)
    cli.main()


@pytest.mark.parametrize("message", FULL_CARD)
def test_a_card_that_others_fill_is_named_without_a_traceback(monkeypatch, message):
    with pytest.raises(SystemExit, match=r"other programs fill the GPU.*CUDA_VISIBLE_DEVICES"):
        fail_a_command(monkeypatch, message)
    assert is_out_of_memory(RuntimeError(message))


def test_other_faults_of_cuda_keep_their_traceback(monkeypatch):
    with pytest.raises(RuntimeError, match="illegal memory access"):
        fail_a_command(monkeypatch, "CUDA error: an illegal memory access was encountered")
