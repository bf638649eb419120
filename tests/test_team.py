import os
import socket
import subprocess
import sys
from pathlib import Path

import torch.distributed as dist

from faa import evaluate

MEMBER = """
import atexit, os, weakref
from pathlib import Path
import torch.distributed as dist
from faa import train_model
from faa.models.classifier import save_weights

atexit.register(lambda: group() is None or os._exit(3))  # a group that outlives Python can abort the process
trained = train_model("digits", yoto=True, imbalance="step:5", width=8, epochs=8, device="cpu", run="run")
group = weakref.ref(dist.group.WORLD)
Path(os.environ["RANK"]).write_bytes(save_weights(trained.model))
"""


def test_two_processes_train_one_yoto_model():
    # torchrun's own store listens on every interface. This is the same store and environment, on loopback alone.
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = dist.TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(store.port),
        "WORLD_SIZE": "2",
        "TORCHELASTIC_RUN_ID": "test",
        "TORCHELASTIC_RESTART_COUNT": "0",
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
    }
    members = [
        subprocess.Popen([sys.executable, "-c", MEMBER], env=os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank})
        for rank in "01"
    ]
    try:
        assert [member.wait(timeout=200) for member in members] == [0, 0]
    finally:
        for member in members:
            member.kill()
    assert Path("0").read_bytes() == Path("1").read_bytes() == Path("run/model.safetensors").read_bytes()
    result = evaluate("run")
    assert result.sweep[result.chosen_beta].balanced_accuracy > 0.7
