"""The kernel cache saves work, and never changes a result."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import cache, models
from harness.accuracy import Accuracy, assert_matches_twin
from harness.cache import compile_counting
from harness.damage import ARTIFACT_DAMAGE
from harness.driver import assert_refused, ferrule, inspect, outputs_of, write
from harness.program import Program
from harness.toolkit import find_ptxas
from locations import FERRULE


@pytest.fixture
def compile_afresh(tmp_path):
    """Compiles with another, empty cache."""
    folders = (tmp_path / f"empty{count}" for count in itertools.count())
    return lambda *arguments: compile_counting(*arguments, env={"FERRULE_CACHE_DIR": str(next(folders))})


def one_kernel(op):
    p = Program()
    return p.output(y=p.apply(op, p.input(64)))


def layer(seed=0, epsilon=1e-5, length=40):
    p = Program(seed=seed)
    y = p.conv(p.input(2, 16, length), p.weight(16, 16, 3))
    y = p.batch_norm(y, mean=p.input(16), variance=p.input(16, within=(0.5, 2)), epsilon=epsilon)
    return p.output(y=y)


def test_second_process_compiles_nothing():
    first, second = compile_counting(models.network()), compile_counting(models.network())
    assert first.compiled == len(cache.entries("kernel")) > 1
    assert (second.compiled, second.hits) == (0, first.compiled + first.hits)
    assert second.artifact == first.artifact
    assert (first.is_from_cache, second.is_from_cache) == (False, True)


@pytest.mark.parametrize(
    "flag", ["--no-fusion", "--strip", "--tf32=none", "--target=sm_80", "--precision=f16"]
)
def test_other_flags_get_their_own_artifact(flag, compile_afresh):
    compile_counting(layer())
    changed = compile_counting(layer(), flag)
    assert not changed.is_from_cache
    assert changed.artifact == compile_afresh(layer(), flag).artifact


def test_a_new_tuning_makes_artifacts_stale():
    compile_counting(layer())
    (cache.folder() / f"{'0' * 64}.tuning").write_text("1" * 64)
    assert [compile_counting(layer()).is_from_cache for _ in range(2)] == [False, True]


def test_a_python_process_takes_the_artifact_of_an_earlier_one():
    script = "import ferrule, torch; ferrule.compile(torch.nn.Linear(8, 8), torch.ones(2, 8), device='sim')"
    for _ in range(2):
        subprocess.run([sys.executable, "-c", script], check=True)
        assert len(cache.entries("artifact")) == 1


def test_programs_share_kernels(compile_afresh):
    small, large = Program(), Program(seed=1)
    small.output(y=small.softmax(small.input(8, 100), axes=[1]))
    large.output(sums=large.reduce("sum", large.input(5, 3000, name="other"), axes=[1]))
    large.output(shares=large.softmax(large.input(8, 100, name="scores"), axes=[1]))

    alone = compile_afresh(large)
    assert compile_counting(small).compiled == 1
    shared = compile_counting(large)
    assert (shared.compiled, shared.hits) == (alone.compiled - 1, alone.hits + 1)
    assert shared.artifact == alone.artifact


def test_kernels_with_the_same_code_are_compiled_once():
    p = Program()
    p.output(line=p.tanh(p.input(4096)), square=p.tanh(p.input(64, 64)))
    assert compile_counting(p).compiled == 1
    assert len(inspect("model.ferrule")["kernels"]) == 2


def test_repeated_blocks_are_compiled_once(compile_afresh):
    def blocks(count):
        p = Program()
        x = p.input(2, 16, 8, 8)
        for _ in range(count):
            x = p.relu(p.conv(x, p.weight(16, 16, 3, 3), p.weight(16), padding=[1, 1]))
        return p.output(y=x)

    one, fifty = compile_afresh(blocks(1)), compile_afresh(blocks(50))
    assert len(inspect("model.ferrule")["launches"]) >= 50
    assert fifty.compiled <= one.compiled + 4  # the first and the last block have other layouts
    assert fifty.hits >= 47


@pytest.mark.parametrize(
    ("changes", "precision"),
    [({"seed": 1}, "tf32"), ({"epsilon": 0.5}, "tf32"), ({"length": 41}, "tf32"), ({}, "strict")],
    ids=["weight", "epsilon", "shape", "precision"],
)
def test_same_names_get_their_own_result(changes, precision, device, compile_afresh):
    original, program = compile_counting(layer(), "--precision", "tf32"), layer(**changes)
    expected = compile_afresh(program, "--precision", precision)
    changed = compile_counting(program, "--precision", precision)
    assert changed.artifact == expected.artifact != original.artifact
    assert (changed.compiled == 0) == ("seed" in changes)
    results = outputs_of("run", "model.ferrule", *write(program).inputs, "--device", device)
    assert_matches_twin(program, results, precision=precision)


def test_another_ptxas_version_misses():
    ptxas = find_ptxas()
    wrapper = Path("ptxas").resolve()

    def compile_with(version):
        wrapper.write_text(
            f"""#!/bin/sh
            case "$1" in --version) "{ptxas}" --version | sed 's/V[0-9.]*/V{version}/'; exit;; esac
            echo assembled >> "{wrapper}.log"
            exec "{ptxas}" "$@"
            """
        )
        wrapper.chmod(0o755)
        return compile_counting(one_kernel("neg"), env={"FERRULE_PTXAS": str(wrapper)}).compiled

    assert [compile_with(version) for version in ("13.0.1", "13.0.1", "13.0.2", "13.0.1")] == [1, 0, 1, 0]
    assert Path("ptxas.log").read_text().count("assembled") == 2


def test_another_build_compiles_its_kernels_again():
    compile_counting(one_kernel("neg"))
    rebuilt = shutil.copy(FERRULE, "rebuilt")
    os.utime(rebuilt, (0, 0))
    subprocess.run([f"./{rebuilt}", "compile", "model.mlir", "-o", "model.ferrule"], check=True)
    assert len(cache.entries("kernel")) == 2


@pytest.mark.parametrize("damage", ARTIFACT_DAMAGE)
def test_damaged_entries_are_replaced(damage):
    first = compile_counting(models.dense_layer())
    for entry in cache.folder().iterdir():
        entry.write_bytes(ARTIFACT_DAMAGE[damage](entry.read_bytes()))
    assert compile_counting(models.dense_layer()) == first
    assert compile_counting(models.dense_layer()).compiled == 0


def test_entry_under_another_name_is_not_used():
    compile_counting(one_kernel("neg"))
    wrong = {entry.suffix: entry for entry in cache.folder().iterdir()}
    first = compile_counting(one_kernel("abs"))
    for right in set(cache.folder().iterdir()) - set(wrong.values()):
        shutil.copy(wrong[right.suffix], right)
    assert compile_counting(one_kernel("abs")) == first


@pytest.mark.parametrize("limit", [2**30, 1], ids=["roomy", "evicting"])
def test_eight_processes_at_once(limit, device, compile_afresh, monkeypatch):
    program = models.network()
    expected, files = compile_afresh(program), write(program)
    monkeypatch.setenv("FERRULE_CACHE_SIZE", str(limit))

    def compile_to(path):
        ferrule("compile", files.model, *files.weights, "-o", path)
        return Path(path).read_bytes()

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(compile_to, [f"{index}.ferrule" for index in range(8)])) == {expected.artifact}
    results = outputs_of("run", "0.ferrule", *files.inputs, "--device", device)
    assert_matches_twin(program, results, Accuracy.NETWORK, "tf32")
    assert compile_counting(program).compiled == (expected.compiled if limit == 1 else 0)


def test_read_only_folder(compile_afresh):
    """The permissions do not bind root, which the next test allows for."""
    compile_counting(one_kernel("neg"))
    for entry in cache.entries("kernel"):
        entry.chmod(0o444)
    cache.folder().chmod(0o555)
    try:
        assert compile_counting(one_kernel("neg")).compiled == 0
        assert compile_counting(one_kernel("abs")) == compile_afresh(one_kernel("abs"))
    finally:
        cache.folder().chmod(0o755)


@pytest.mark.parametrize("folder", ["file", "file/cache"])
def test_folder_that_cannot_be_made(folder, compile_afresh):
    Path("file").write_text("not a folder")
    result = compile_counting(models.dense_layer(), env={"FERRULE_CACHE_DIR": str(Path(folder).resolve())})
    assert result == compile_afresh(models.dense_layer())
    assert Path("file").read_text() == "not a folder"


def test_info():
    empty = dict.fromkeys(["kernels", "artifacts", "tunings", "bytes"], 0)
    empty |= {"folder": str(cache.folder()), "limit_bytes": 2**30}
    assert cache.info() == empty
    compiled = compile_counting(models.network()).compiled
    size = sum(entry.stat().st_size for entry in cache.folder().iterdir())
    assert cache.info() == empty | {"kernels": compiled, "artifacts": 1, "bytes": size}
    assert cache.info(env={"FERRULE_CACHE_SIZE": "123456789"})["limit_bytes"] == 123456789
    assert str(cache.folder()) in ferrule("cache", "info").stdout


def test_clear_removes_only_its_own_entries():
    ferrule("cache", "clear")  # before there is a folder
    first = compile_counting(models.dense_layer())
    others = [cache.folder() / "notes.txt", cache.folder() / "nested" / "other.kernel"]
    for path in others:
        path.parent.mkdir(exist_ok=True)
        path.write_text("keep")

    ferrule("cache", "clear")
    assert cache.entries("kernel") == []
    assert cache.info()["bytes"] == 0
    assert [path.read_text() for path in others] == ["keep", "keep"]
    assert compile_counting(models.dense_layer()) == first


@pytest.mark.parametrize(
    ("unset", "expected"),
    [
        ([], "cache"),
        (["FERRULE_CACHE_DIR"], "xdg/ferrule"),
        (["FERRULE_CACHE_DIR", "XDG_CACHE_HOME"], "home/.cache/ferrule"),
    ],
    ids=["own_variable", "xdg", "home"],
)
def test_folder(unset, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for variable in unset:
        monkeypatch.delenv(variable)
    compile_counting(one_kernel("neg"))
    assert cache.info()["folder"] == str(tmp_path / expected)
    assert [entry.parent for entry in tmp_path.rglob("*.kernel")] == [tmp_path / expected]


def test_least_recently_used_goes_first(monkeypatch):
    used, unused, new = programs = [one_kernel(op) for op in ("neg", "abs", "floor")]
    for program in programs:
        compile_counting(program)
    # An artifact holds its kernel again, so this is room for two of them, and little else.
    limit = cache.info()["bytes"] * 5 // 8
    ferrule("cache", "clear")
    monkeypatch.setenv("FERRULE_CACHE_SIZE", str(limit))

    for program in (used, unused, used):
        compile_counting(program)
        time.sleep(1.1)  # a file's time may count whole seconds
    compile_counting(new)
    assert cache.info()["bytes"] <= limit
    assert [compile_counting(program).is_from_cache for program in (used, new, unused)] == [True, True, False]


def test_eviction_spares_other_files(monkeypatch):
    cache.folder().mkdir()
    (cache.folder() / "notes.txt").write_text("keep")
    monkeypatch.setenv("FERRULE_CACHE_SIZE", "1")
    compile_counting(models.dense_layer())
    assert cache.entries("kernel") == []
    assert (cache.folder() / "notes.txt").read_text() == "keep"


@pytest.mark.parametrize("size", ["lots", "-1", "1.5", "9" * 30])
def test_bad_size(size):
    compile_ = ["compile", write(one_kernel("neg")).model, "-o", "model.ferrule"]
    for command in (compile_, ["cache", "info"]):
        assert_refused(*command, env={"FERRULE_CACHE_SIZE": size}, saying=["FERRULE_CACHE_SIZE", size])


def test_unknown_action():
    assert_refused("cache", "polish", saying=["polish"])
