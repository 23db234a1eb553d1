"""`runtime.address`, on two Ray nodes in a network namespace of the test's own."""

import re
import shutil
import subprocess
import tempfile

import pytest
from support import model_bytes, train

from fedlnl.runtimes.simulation import ray_environment
from fedlnl.supervision.children import child_environment

JOB = ("partition.sites=4", "federation.rounds=6", "threads=1", "precision=fp32", "device=cpu")
# The first process of a PID namespace takes all others with it when it ends.
ISOLATED = ("unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc", "--map-root-user")
SCRIPT = """
ip link set lo up
ip address add 10.99.0.1/32 dev lo
ip address add 10.99.0.2/32 dev lo
unset RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER
node="--num-cpus=1 --object-store-memory=200000000 --disable-usage-stats"
ray start --head --port=6379 --include-dashboard=false --node-ip-address=10.99.0.1 $node
ray start --address=10.99.0.1:6379 --node-ip-address=10.99.0.2 $node
fedlnl train runtime=simulation runtime.address=10.99.0.1:6379 "$@"
python -c "
import ray
ray.init('10.99.0.1:6379')
for actor in ray._private.state.actors().values():
    print('actor on', actor['Address']['NodeID'])
"
"""


@pytest.mark.slow
def test_sites_run_on_both_nodes_and_write_the_same_model(tmp_path):
    if not all(map(shutil.which, ["ip", "unshare"])) or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs ip and namespaces")
    with tempfile.TemporaryDirectory(prefix="ray") as scratch:
        environment = ray_environment(child_environment(tmp_path), tmp_path / "home") | {"RAY_TMPDIR": scratch}
        command = [*ISOLATED, "sh", "-ec", SCRIPT, "sh", *JOB, "--out", tmp_path / "cluster"]
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(set(re.findall(r"actor on (\w+)", done.stdout))) == 2
    assert model_bytes(tmp_path / "cluster") == model_bytes(train(tmp_path / "local", *JOB).folder)
