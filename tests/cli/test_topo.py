"""`ferry topo`, on this host and on the servers of tests/topology/machines.cmake."""

import json
import subprocess
from pathlib import Path

import pytest

GENERATOR = Path(__file__).resolve().parents[1] / "topology/machines.cmake"
TCP_ONLY = "--transports=tcp"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Makes this host look like a server with eight GPUs and eight NICs."""
    subprocess.run(["cmake", f"-DFOLDER={tmp_path}", "-P", GENERATOR], check=True)
    monkeypatch.setenv("HWLOC_XMLFILE", str(tmp_path / "eight_nics.xml"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def walk(place):
    yield place
    for child in place["children"]:
        yield from walk(child)


def test_this_host_has_its_numa_nodes(ferry):
    report = ferry.json("topo")
    nodes = {f"cpu:{path.name[4:]}" for path in Path("/sys/devices/system/node").glob("node*")}
    found = {place["name"] for place in walk(report["tree"]) if place["kind"] == "numa"}
    assert found == (nodes or {"cpu:0"})
    assert found <= set(report["locations"])
    assert {"transport": "tcp", "status": "ok"}.items() <= next(
        device for device in report["devices"] if device["transport"] == "tcp"
    ).items()


def test_json_nests_each_gpu_under_its_socket(ferry, server):
    report = ferry.json("topo", TCP_ONLY)
    gpus = [
        sorted(place["name"] for place in walk(package) if place["kind"] == "gpu")
        for package in report["tree"]["children"]
    ]
    assert gpus == [[f"cuda:{n}" for n in range(first, first + 4)] for first in (0, 4)]
    assert len(report["locations"]) == 10
    assert report["locations"]["cuda:5"] == {
        "nearest": [],
        "others": [],
        "reason": "no NIC is in use",
    }


def test_text_draws_the_tree_and_gives_reasons(ferry, server):
    result = ferry.run("topo", TCP_ONLY, env={"CUDA_VISIBLE_DEVICES": "5"})
    assert (result.returncode, result.stderr) == (0, "")
    lines = result.stdout.splitlines()
    assert lines[1:3] == ["|- package  CPUs 0-3", "|  `- numa cpu:0  512.0 GiB, CPUs 0-3"]
    assert "            |- gpu cuda:0  10de:2330 at 0000:93:00.0, PCIe 63 GB/s" in lines
    assert result.stdout.count("hidden by CUDA_VISIBLE_DEVICES") == 7
    assert "tcp     used" in lines
    assert lines[-1].split(maxsplit=3) == ["cuda:0", "-", "-", "no NIC is in use"]


def test_a_matrix_is_text_or_a_file_and_its_names_stay_text(ferry, server, tmp_path):
    text = json.dumps({"cuda:1": [['o"dd\\é'], []], "cpu:0": [[], []]}, indent=1)
    file = tmp_path / "my matrix.json"
    file.write_text(text, encoding="utf-8-sig", newline="\r\n")
    locations = ferry.json("topo", TCP_ONLY, "--topology", text)["locations"]
    assert ferry.json("topo", TCP_ONLY, env={"FERRY_TOPOLOGY": str(file)})["locations"] == locations
    assert locations["cpu:0"]["reason"] == "the priority matrix"
    assert locations["cuda:1"]["reason"].endswith('not in use: "o"dd\\é"')


@pytest.mark.parametrize("command", ["topo", "doctor", "serve"])
def test_a_bad_matrix_is_a_usage_error(ferry, command):
    result = ferry.run(command, "--topology", '{"cpu:0": [["mlx5_0"]]}')
    assert (result.returncode, result.stdout) == (2, "")
    assert '"cpu:0" needs 2 lists but has 1' in result.stderr


def test_without_the_module_it_says_what_to_install(ferry, tmp_path):
    result = ferry.run("topo", "--module-path", tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert "install hwloc" in result.stderr
