import subprocess
import sys

import pytest
import torch

from hubwarp.loading.capture import capture

# In a process of its own: the fault aborts it, and only shows while no other graph is alive.
SHORT_OF_MEMORY = """
import sys, torch
from hubwarp.loading.capture import capture

device = torch.device("cuda", 0)
total = torch.zeros(1, device=device)

def work():
    total.add_(torch.ones(2**24, device=device).sum())

work()
torch.cuda.empty_cache()
before = torch.cuda.memory_reserved()
limit = before + int(sys.argv[1]) * 2**20
torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
try:
    capture(work, device)
except torch.OutOfMemoryError:
    print("out of memory")
assert torch.cuda.current_stream() == torch.cuda.default_stream()
torch.cuda.empty_cache()
assert torch.cuda.memory_reserved() <= before + 2**21

torch.cuda.set_per_process_memory_fraction(1.0)
capture(work, device)()
print(int(total) // 2**24)
"""


@pytest.mark.gpu
@pytest.mark.parametrize("spare_mib", [1, 30], ids=["as it begins", "in the work"])
def test_a_capture_short_of_memory_says_only_that_and_the_next_one_works(spare_mib):
    command = [sys.executable, "-c", SHORT_OF_MEMORY, str(spare_mib)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "out of memory\n2\n"), done.stderr
    assert "CUDA Graph" not in done.stderr


@pytest.mark.gpu
def test_a_first_replay_draws_from_its_own_seed_on_a_busy_gpu(monkeypatch):
    device, begin, cycles = torch.device("cuda", 0), torch.cuda.CUDAGraph.capture_begin, 10**8
    drawn = torch.zeros(64, device=device)

    def begin_late(*arguments, **keywords):
        torch.cuda._sleep(cycles)
        begin(*arguments, **keywords)

    def work():
        torch.cuda._sleep(3 * cycles)
        drawn.uniform_()

    work()
    earlier = capture(work, device)  # While a graph lives, all share one seed on the GPU.
    monkeypatch.setattr(torch.cuda.CUDAGraph, "capture_begin", begin_late)
    torch.manual_seed(1)
    replay = capture(work, device)
    results = []
    for draw in (replay, earlier, work):
        torch.manual_seed(2)
        draw()
        results.append(drawn.tolist())
    assert results[0] == results[1] == results[2]
