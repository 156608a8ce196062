import pytest

from perflab.core import machine


def system(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    "files",
    [
        {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "50000 100000\n"},
        {
            "proc/self/cgroup": "0::/pod/box\n",
            "sys/fs/cgroup/pod/cpu.max": "50000 100000\n",
            "sys/fs/cgroup/pod/box/cpu.max": "max 100000\n",
        },
        {
            "proc/self/cgroup": "3:cpu,cpuacct:/docker/abc\n",
            "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "50000\n",
            "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
        },
    ],
)
def test_a_container_quota_limits_the_cores(tmp_path, files):
    assert machine.usable_cores(system(tmp_path, files)) == 0.5


def test_no_quota_leaves_the_allowed_cores(tmp_path):
    files = {"proc/self/cgroup": "1:cpu:/\n", "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n"}
    files["sys/fs/cgroup/cpu/cpu.cfs_period_us"] = "100000\n"
    assert machine.usable_cores(system(tmp_path, files)) == len(machine.allowed_cores())


def test_free_memory_is_the_containers_and_counts_its_file_cache_as_free(tmp_path):
    files = {"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "1000", "sys/fs/cgroup/memory.current": "900"}
    files["sys/fs/cgroup/memory.stat"] = "anon 600\ninactive_file 300\n"
    assert machine.free_memory(system(tmp_path, files)) == 400


def test_foreign_load_leaves_out_our_own():
    cores = len(machine.allowed_cores())
    later = machine.CpuReading(total=10.0 * cores, busy=9.0, ours=4.0)
    assert later.foreign_cores(machine.CpuReading(0, 0, 0)) == 0.5
