"""Two hosts on one machine, for a two-rank job.

`link RATE LAUNCHER...` runs in fresh network and mount namespaces. It builds the hosts and the link
between them, then becomes the launcher. `enter PROGRAM...` moves an MPICH rank to its host. Open MPI's ranks
need a daemon beside them, so its launcher runs `on` the first host, and reaches the second as if by `ssh`.
"""

import os
import socket
import subprocess
import sys
import time

CLOCK_STEP_SECONDS = 5000
HOSTS = ("node0", "node1")


def sh(line):
    return subprocess.run(line.split(), check=True, capture_output=True, text=True).stdout


def link(rate, *launcher):
    os.makedirs("/run/netns", exist_ok=True)
    sh("mount -t tmpfs hosts /run/netns")
    sh("ip link set lo up")
    for host in HOSTS:
        sh(f"ip netns add {host}")
    sh(f"ip -n {HOSTS[0]} link add eth0 type veth peer name eth0 netns {HOSTS[1]}")
    for number, host in enumerate(HOSTS, start=1):
        sh(f"ip -n {host} address add 10.77.0.{number}/24 dev eth0")
        sh(f"ip -n {host} link set lo up")
        sh(f"ip -n {host} link set eth0 up")
        sh(f"tc -n {host} qdisc add dev eth0 root tbf rate {rate} burst 128k latency 200ms")
    # libfabric passes over a link until the kernel has reported its carrier.
    while not all("state UP" in sh(f"ip -n {host} link show eth0") for host in HOSTS):
        time.sleep(0.05)
    os.environ.update(
        MPIR_CVAR_NOLOCAL="1", MPIR_CVAR_CH4_NETMOD="ofi", FI_PROVIDER="tcp", FI_TCP_IFACE="eth0"
    )
    os.execvp(launcher[0], launcher)


def on(host, *program):
    clock = f"--time --monotonic {HOSTS.index(host) * CLOCK_STEP_SECONDS}"
    namespaces = f"ip netns exec {host} unshare --uts {clock} --fork --kill-child".split()
    os.execvp("ip", [*namespaces, sys.executable, "-I", "-S", __file__, "name", host, *program])


def enter(*program):
    on(HOSTS[int(os.environ["PMI_RANK"])], *program)


def ssh(host, *words):
    on(host, "sh", "-c", " ".join(words))


def name(host, *program):
    socket.sethostname(host)
    os.execvp(program[0], program)


if __name__ == "__main__":
    {"link": link, "on": on, "enter": enter, "ssh": ssh, "name": name}[sys.argv[1]](*sys.argv[2:])
