"""Ray lives in processes of its own here: it changes the environment, and must not outlive a failed test."""

import ipaddress
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch
from conftest import write_folder

from faa import load_policy, search_policy
from faa.parallel.cluster import _gpu_share, tune_environment
from faa.parallel.pool import local_workers

SEARCH = {"folds": 2, "rounds": 2, "trials": 150, "top": 2, "epochs": 4, "width": 8, "slice": 32, "device": "cpu"}
FLAGS = ["--dataset", "digits", *(str(part) for name, value in SEARCH.items() for part in (f"--{name}", value))]


def python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    assert "Configuration for experiment" not in done.stderr
    return done.stdout


def assert_same_as_in_one_process(run):
    policy = search_policy("digits", run="one", workers=1, **SEARCH)
    assert load_policy(f"{run}/policy.json").sub_policies == policy.sub_policies
    assert Path(run, "trials.csv").read_text() == Path("one/trials.csv").read_text()
    assert {file.suffix for file in Path(run).rglob("[!.]*.*")} == {".json", ".csv", ".safetensors", ".html"}


def watch(until):
    """Run a two-worker search `until` something holds. Return it, its descendants, and the hosts in their sockets."""
    # Tests that were started in the background pass on an order to ignore Ctrl-C.
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import faa.__main__"
    driver = psutil.Popen([sys.executable, "-c", code, "search", *FLAGS, "--workers", "2", "--run", "two"])
    family, hosts, deadline = {driver}, set(), time.monotonic() + 280
    while driver.poll() is None and not until() and time.monotonic() < deadline:
        with suppress(psutil.NoSuchProcess):
            family |= set(driver.children(recursive=True))
        pids = {process.pid for process in family}
        sockets = (socket for socket in psutil.net_connections() if socket.pid in pids)
        hosts |= {end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end}
        time.sleep(0.5)
    return driver, family, hosts


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="listing sockets needs root elsewhere")
def test_a_local_search_stays_on_loopback_stops_at_ctrl_c_and_continues_to_the_same_policy():
    driver, family, hosts = watch(until=lambda: any(Path("two/studies").glob("*")))
    driver.send_signal(signal.SIGINT)
    assert driver.wait(timeout=5) == 130
    assert len(family) > 4
    assert not list(filter(alive, psutil.wait_procs(family - {driver}, timeout=1)[1]))

    driver, _, more = watch(until=lambda: False)
    assert driver.wait() == 0
    assert hosts
    assert all(ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts | more)
    assert_same_as_in_one_process("two")


FAILING = """
import os, sys, time
from pathlib import Path
from faa import RunError
from faa.parallel.settings import WorkerSettings
from faa.parallel.pool import open_pool

def unit(folder, job, advance):
    while job == "endless":
        advance(1)
        time.sleep(0.01)  # releases the GIL to Tune's thread, as torch does in a real unit
    if job == "raising":
        raise ZeroDivisionError("planted")
    with (folder / "attempts").open("a") as file:
        file.write("x")
    os._exit(1)

for job in ("raising", "dying"):
    try:
        with open_pool(WorkerSettings(workers=2), "cpu", 2) as pool:
            pool.run(unit, Path.cwd(), {0: job, 1: "endless"}, print, lambda amount: None)
    except RunError as error:
        print(error)
assert not sys.modules["ray"].is_initialized()
"""


def test_an_error_ends_the_run_at_once_and_a_dead_worker_after_two_retries():
    raised, died = python(FAILING).splitlines()
    assert raised == "A worker failed: planted"
    assert died.startswith("A worker died 3 times")
    assert Path("attempts").read_text() == "xxx"


DYING_AFTER_ITS_RESULT = """
import os, signal, sys
from faa.parallel.settings import WorkerSettings
from faa.parallel.pool import open_pool

def kill_its_worker(key, pid):
    print(key, file=sys.__stdout__)
    if pid != os.getpid():
        os.kill(pid, signal.SIGKILL)

def unit(shared, job, advance):
    return os.getpid()

with open_pool(WorkerSettings(workers=2), "cpu", 2) as pool:
    pids = set()
    for stage in range(4):
        pool.run(unit, None, {0: 0, 1: 1}, lambda key, pid: pids.add(pid), print)
    assert len(pids) == 2 and os.getpid() in pids
    pool.run(unit, None, dict.fromkeys(range(3)), kill_its_worker, print)
"""


def test_workers_outlive_a_stage_and_a_result_arrives_once_though_its_worker_then_dies():
    assert sorted(python(DYING_AFTER_ITS_RESULT).split()) == ["0", "1", "2"]


TWO_NODES = """
import json, sys
from contextlib import contextmanager
from faa import search_policy
from faa.progress import Progress
from faa.parallel.cluster import NODE, guarded

with guarded():
    import ray
    from ray.cluster_utils import Cluster

    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, **NODE})
    second = cluster.add_node(num_cpus=1, **NODE)

    class Saboteur(Progress):
        @contextmanager
        def stage(self, label, total, **_):
            def advance(amount):
                if label == "Trying candidates" and cluster.worker_nodes and not ray.available_resources().get("CPU"):
                    cluster.remove_node(second, allow_graceful=False)
                    print("removed a busy node", file=sys.__stdout__)

            yield advance

    try:
        settings = json.loads(sys.argv[1])
        search_policy("digits", run="cluster", ray_address=cluster.address, progress=Saboteur(), **settings)
        assert not ray.is_initialized()
    finally:
        ray.shutdown()
        cluster.shutdown()
"""


def test_a_cluster_that_loses_a_node_midway_finds_the_same_policy():
    assert "removed a busy node" in python(TWO_NODES, json.dumps(SEARCH))
    assert_same_as_in_one_process("cluster")


CALLBACKS = """
import json, os, sys, faa
os.environ["RAY_AUTH_TOKEN"] = token = "a1" * 32
faa.confine_ray()
from ray.tune import Callback
from ray.tune.logger import JsonLoggerCallback, TBXLoggerCallback

class Last(Callback):
    results = {}

    def on_trial_result(self, iteration, trials, trial, result, **info):
        self.results[str(trial)] = {name: result.get(name) for name in ("loss", "best_score", "trials")}

callbacks = [Last(), TBXLoggerCallback(), JsonLoggerCallback()]
faa.search_policy("digits", run="run", workers=1, callbacks=callbacks, **json.loads(sys.argv[1]))
assert os.environ["RAY_AUTH_TOKEN"] == token
print(json.dumps(Last.results))
"""


def test_tunes_settings_are_put_back_without_touching_any_other_variable(monkeypatch):
    monkeypatch.setenv("RAY_AIR_NEW_OUTPUT", "1")
    before, removed = dict(os.environ), []
    monkeypatch.setattr(os, "unsetenv", lambda name, unset=os.unsetenv: removed.append(name) or unset(name))
    with tune_environment():
        assert os.environ["RAY_AIR_NEW_OUTPUT"] == "0"
    assert dict(os.environ) == before
    assert {name[:5] for name in removed} == {b"TUNE_"}


def test_tunes_callbacks_see_every_unit_and_their_logs_are_kept():
    seen = json.loads(python(CALLBACKS, json.dumps(SEARCH | {"folds": 1, "trials": 30})))
    assert list(seen) == ["train_fold-0", "probe_fold-0", "run_study-refit-gain-0-0", "run_study-refit-gain-0-1"]
    assert 0 < seen["train_fold-0"]["loss"] < 2.4
    for round, best in pd.read_csv("run/trials.csv").groupby("round").score.min().items():
        assert seen[f"run_study-refit-gain-0-{round}"] == {
            "loss": None,
            "best_score": pytest.approx(best),
            "trials": 30,
        }
    for name in seen:
        assert b"ray/tune/progress" in next(Path("run/tune", name).glob("events.out.tfevents.*")).read_bytes()
    assert not list(Path("run").rglob("*.pkl"))


THEN_A_CLUSTER = """
import os, subprocess, sys, tempfile
from pathlib import Path
from faa.parallel.pool import open_pool
from faa.parallel.settings import WorkerSettings

Path("token").write_text("a1" * 32)
os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH=os.path.abspath("token"))
with tempfile.TemporaryDirectory(dir="/tmp") as theirs:
    os.environ["RAY_TMPDIR"] = theirs
    with open_pool(WorkerSettings(workers=2), "cpu", 2):
        assert Path(os.environ["RAY_TMPDIR"]).parent == Path(theirs)
    assert (os.environ["RAY_TMPDIR"], os.environ["RAY_AUTH_MODE"]) == (theirs, "token")
    assert "RAY_AUTH_TOKEN" not in os.environ

import ray
from ray._private import ray_constants

del os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"]
ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = True  # as after a plain import
init = ray.init
ray.init = lambda **options: print(ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV) or init(**options)

environment = os.environ | {"RAY_AUTH_TOKEN": "a1" * 32}
pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
with subprocess.Popen([sys.executable, "-c", sys.argv[1]], env=environment, **pipes) as head:
    from faa.parallel.cluster import joined

    with joined(WorkerSettings(ray_address=head.stdout.readline().strip()), "cpu", 4) as capacity:
        print(capacity.workers)
"""
HEAD = """
import sys
from faa.parallel.cluster import NODE, guarded

with guarded():
    from ray.cluster_utils import Cluster

    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, **NODE})
    print(cluster.address, flush=True)
    sys.stdin.read()
    cluster.shutdown()
"""


def test_after_a_local_ray_the_users_token_and_folder_count_again_and_nothing_is_uploaded():
    assert python(THEN_A_CLUSTER, HEAD).split() == ["False", "1"]


TOO_LATE = """
import sys, types, faa
from faa.parallel import cluster
sys.modules["ray"] = types.ModuleType("ray")
try:
    faa.confine_ray()
except faa.InputError as error:
    print(error)
"""


def test_a_ray_that_was_imported_unconfined_is_not_started():
    assert "Call faa.confine_ray() before importing it" in python(TOO_LATE)


LARGE_SPLIT = """
import faa, torch
faa.confine_ray()
from faa.data import images
from faa.data.loading import load_data
from faa.data.settings import DataSettings
from faa.parallel.cluster import Capacity
from faa.parallel.tune import TunePool
from faa.progress import Progress

images.IN_MEMORY = 0
train = load_data("set", DataSettings(), Progress()).train
for is_private in (True, False):
    print(type(TunePool(Capacity(1, torch.device("cpu"), 1, 0, is_private), (), None).shareable(train).pixels).__name__)
"""


def test_only_a_private_rays_workers_read_a_large_split_from_our_cache():
    write_folder(Path("set"), {"a": 5, "b": 5})
    assert python(LARGE_SPLIT).split() == ["Cached", "ndarray"]


def test_one_worker_needs_no_ray():
    code = "import faa, sys; faa.search_policy('digits', folds=1, trials=10, epochs=1, subset=50, workers=1)"
    assert python(f"{code}; print('ray' in sys.modules)") == "False\n"


def test_a_gpu_has_one_worker_by_default(monkeypatch):
    monkeypatch.setattr("faa.parallel.pool.usable_cores", lambda: 16)
    assert local_workers(torch.device("cuda"), 1) == 1


@pytest.mark.parametrize(("workers", "gpus", "share"), [(2, 2, 1), (8, 2, 0.25), (3, 2, 0.5), (1, 4, 1), (0, 0, 1)])
def test_more_workers_than_gpus_share_them(workers, gpus, share):
    assert _gpu_share(workers, gpus) == share
