"""What a control group leaves free, in made-up folder trees."""

from types import SimpleNamespace

import psutil
import pytest

from longrnn.system import host

STAT = "anon 100\nfile 800\nshmem 300\nactive_file 400\ninactive_file 100\n"
OLD_STAT = (
    "cache 8\nshmem 3\nactive_file 4\ninactive_file 1\nhierarchical_memory_limit 1000\n"
    "total_cache 800\ntotal_shmem 300\ntotal_active_file 400\ntotal_inactive_file 100\n"
)
NO_LIMIT = 9223372036854771712


def group(path, **files):
    return {f"sys/fs/cgroup/{path}/memory.{name}": f"{content}\n" for name, content in files.items()}


@pytest.mark.parametrize(
    ("line", "files", "free"),
    [
        ("0::/", group("", max=1000, high="max", current=900, stat=STAT), 600),
        ("0::/", group("", max=1000, high=700, current=900, stat=STAT), 300),
        ("0::/", group("", max=1000, high=2000, current=900, stat=STAT), 600),
        ("0::/", group("", max="max", high=300, current=900, stat=STAT), 0),
        ("0::/", group("", max="max", high="max", current=900, stat=STAT), 4096),
        ("0::/", group("", max=1000, current=200, stat=STAT), 1000),
        ("0::/a/b", group("a/b", max=1000, current=10) | group("a", max="max", high=600, current=900, stat=STAT), 200),
        ("5:memory:/docker/x", group("memory", limit_in_bytes=NO_LIMIT, usage_in_bytes=900, stat=OLD_STAT), 600),
        ("5:cpu,memory:/a", group("cpu,memory/a", limit_in_bytes=1000, usage_in_bytes=900), 100),
    ],
    ids=[
        *("cache but not tmpfs", "high", "max below high", "over high", "no limit", "stale counts", "a parent's high"),
        *("version 1", "version 1 without counts"),
    ],
)
def test_page_cache_is_free_and_every_limit_holds(tmp_path, monkeypatch, line, files, free):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=4096))
    for name, content in (files | {"proc/self/cgroup": line}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert host.free_bytes(tmp_path) == free


def test_the_processs_own_libraries_are_not_counted_as_both_held_and_free(monkeypatch):
    monkeypatch.setattr(host, "_read", lambda path: "RssAnon:\t 5 kB\nRssFile:\t 3 kB\n")
    monkeypatch.setattr(host, "resident_bytes", lambda: 8 * 1024)
    monkeypatch.setattr(host, "free_bytes", lambda: 100 * 1024)
    assert host.usable_bytes() == 105 * 1024
