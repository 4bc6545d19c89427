"""dump, asm, diff, traces and test vectors."""

import itertools
import json
import re
from collections import defaultdict

import numpy as np
import pytest
import small_models

VIEWS = ["--graph", "--layers", "--groups", "--arrays", "--memory", "--code"]


@pytest.fixture(scope="module")
def by_hand(session_cimc, root):
    """The example of docs/assembly.md, which has no debug information."""
    text = re.search(r"```asm\n(.*?)```", (root / "docs/assembly.md").read_text(), re.S)[1]
    (source := session_cimc.path(".s")).write_text(text)
    session_cimc("asm", source, "-o", program := session_cimc.path(".cim"))
    return program


@pytest.mark.parametrize("program", ["digital", "analog"])
def test_dump_then_asm_gives_the_same_bytes(request, cimc, program):
    original = request.getfixturevalue(program).program
    (source := cimc.path(".s")).write_text(cimc("dump", original, "--asm"))
    cimc("asm", source, "-o", again := cimc.path(".cim"))
    assert again.read_bytes() == original.read_bytes()
    assert cimc.json("dump", original, "--asm")["assembly"] == source.read_text()


def test_asm_names_the_line_and_verifies(cimc, by_hand):
    text, out = cimc("dump", by_hand, "--asm"), cimc.path(".cim")
    (source := cimc.path(".s")).write_text(text + "\nnonsense=1\n")
    assert f"{source}:{text.count(chr(10)) + 2}:" in cimc.error("asm", source, "-o", out)
    source.write_text(text.replace(" after fetch=1", ""))
    assert "feed0" in cimc.error("asm", source, "-o", out)
    assert not out.exists()


def test_every_tool_takes_a_program_without_debug_information(cimc, by_hand):
    for view in VIEWS:
        cimc("dump", by_hand, view)
        cimc.json("dump", by_hand, view)
    assert len(cimc.json("dump", by_hand, "--code")["instructions"]) == 9
    cimc("diff", by_hand, by_hand)
    cimc("report", by_hand, "-o", cimc.path(".html"))
    assert cimc.json("run", by_hand, "--trace", cimc.path(".json"))["activations"] == 2


@pytest.mark.parametrize("view", VIEWS)
def test_each_view_can_be_cut_down_to_a_layer(cimc, digital, view):
    kept, other = "/down/down.0/Conv", "/stem/stem.0/Conv"
    for form in ([], ["--json"]):
        whole = cimc("dump", digital.program, view, *form)
        part = cimc("dump", digital.program, view, *form, "--layer", kept)
        assert 0 < len(part) < len(whole)
        if view not in ("--groups", "--memory"):
            assert (kept in part, other in part, other in whole) == (True, False, True)


def test_filters_of_the_code_intersect(cimc, digital):
    def code(*filters):
        return cimc.json("dump", digital.program, "--code", *filters)["instructions"]

    everything, first = code(), digital.stats["groups"][0]["layers"]
    assert (
        code("--engine", "array", "--core", "1", "--group", "0")
        == [i for i in everything if i["engine"] == "array1" and i["layer"] in first]
        != []
    )
    assert (
        code("--engine", "store", "--engine", "feed0", "--layer", "*Gemm")
        == [
            i
            for i in everything
            if i["engine"] in ("store", "feed0") and i["layer"].endswith("Gemm")
        ]
        != []
    )
    assert 0.9 * digital.stats["cycles"] < max(i["end"] for i in everything)
    for bad in ("--code --core 99", "--code --group 99", "--code --engine dma", "--asm --group 0"):
        assert bad.split()[1] in cimc.error("dump", digital.program, *bad.split())


def test_split_ranges_cover_each_layer(cimc, digital):
    layers = cimc.json("dump", digital.program, "--graph")["layers"]
    done = {layer["name"]: np.zeros(layer["output"][1:], bool) for layer in layers}
    for group in cimc.json("dump", digital.program, "--groups")["groups"]:
        for piece in group["split_ranges"]:
            box = tuple(slice(*piece[axis]) for axis in ("rows", "cols", "channels"))
            done[piece["layer"]][box] = True
    assert all(mask.all() for mask in done.values())


def test_diff_accounts_for_each_change(cimc, demo, digital):
    other = cimc.compile(demo.model, demo.calib, "--schedule", "layerwise", "--mapping", "im2col")
    result = cimc.json("diff", digital.program, other.program)
    assert (
        result["total"]["cycles"]["change"] == other.stats["cycles"] - digital.stats["cycles"] > 0
    )
    for key in result["layers"][0].keys() - {"name", "plan"}:
        total = result["total"][key]
        assert sum(layer[key]["change"] for layer in result["layers"]) == pytest.approx(
            total["change"]
        )
    text = cimc("diff", digital.program, other.program)
    assert "-> im2col" in text
    assert f"A: {digital.program}, " in text and f"B: {other.program}, " in text
    assert result["files"] == {"a": str(digital.program), "b": str(other.program)}
    count = len(digital.stats["layers"])
    assert f"{count} of {count} layers unchanged" in cimc("diff", digital.program, digital.program)
    small = cimc.compile(small_models.conv(), None, "--timing-only")
    assert re.search("only in A.*only in B", cimc("diff", digital.program, small.program), re.S)


def test_the_trace_has_a_track_for_each_engine_and_slices_that_never_overlap(cimc, digital):
    cimc("run", digital.program, "--trace", path := cimc.path(".json"))
    events = json.loads(path.read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[names[event["tid"]]].append((event["ts"], event["ts"] + event["dur"]))
    code = cimc.json("dump", digital.program, "--code")["instructions"]
    assert set(tracks) == {i["engine"] for i in code} | {"groups"}
    assert sum(map(len, tracks.values())) == len(code) + len(digital.stats["groups"])
    for slices in tracks.values():
        assert all(a[1] <= b[0] + 1e-6 for a, b in itertools.pairwise(slices))
    assert tracks["groups"][-1][1] == pytest.approx(1000 * digital.stats["latency_ms"], abs=0.001)


def read_memh(path):
    memory, address = {}, 0
    for word in re.sub("//.*", "", path.read_text()).split():
        if word.startswith("@"):
            address = int(word[1:], 16)
        else:
            memory[address] = int(word, 16)
            address += 1
    return memory


def test_vectors_hold_the_memories_before_and_after(cimc, by_hand):
    data = cimc.file({"x": np.array([[1, 2], [3, 4], [9, 9], [9, 9]], np.uint8)})
    cimc("run", by_hand, "--input", data, "--vectors", folder := cimc.path(""))
    images = {path.stem: list(read_memh(path).values()) for path in folder.iterdir()}
    assert images["weights"] == [1, 2, 3, 4]
    assert images["segment0_dram_before"] == [1, 2, 3, 4, 0, 0, 0, 0]
    assert images["segment0_dram_after"] == [1, 2, 3, 4, 7, 10, 15, 22]
    assert not any(images["segment0_sram_before"])
    assert images["segment0_sram_after"][16:20] == [7, 10, 15, 22]
    image = np.array(images["image"], "<u4").tobytes()
    assert b"IMAG" + len(image).to_bytes(8, "little") + image in by_hand.read_bytes()


def test_vectors_leave_no_file_of_an_earlier_program(cimc):
    data, used, fresh = (
        cimc.file({"x": small_models.uniform(2, 3, 6, 5)}),
        cimc.path(""),
        cimc.path(""),
    )
    earlier = cimc.compile(small_models.with_host_step(), data)
    cimc("run", earlier.program, "--input", data, "--vectors", used)
    (used / "segment0_from_rtl.hex").touch()
    later = cimc.compile(small_models.conv(), data, "--target", "flash-tiny")
    for folder in (used, fresh):
        cimc("run", later.program, "--input", data, "--vectors", folder)
    names = [{path.name for path in folder.iterdir()} for folder in (used, fresh)]
    assert names[0] == names[1] | {"segment0_from_rtl.hex"}


def test_vectors_hold_the_preloaded_arrays(cimc):
    weights = np.array([[127, -127], [3, -4], [5, 6]], np.float32)
    model = small_models.parse(
        "g (float[1, 3] x) => (float[1, 2] y) { y = MatMul(x, w) }", w=weights
    )
    data = cimc.file({"x": np.array([[-1, -1, -1], [1, 1, 1]], np.float32)})
    built = cimc.compile(model, data, "--target", "pcm-64", "--set", "sram.kib=16")
    cimc("run", built.program, "--input", data, "--vectors", folder := cimc.path(""))
    cells = read_memh(folder / "arrays.hex")
    seats = cimc.json("dump", built.program, "--arrays")["sub_operators"]
    assert seats
    for seat in seats:
        first_row = (seat["core"] * 6 + seat["array"]) * 256
        held = [
            [cells[(first_row + row) * 256 + col] for col in range(*seat["cols"])]
            for row in range(*seat["rows"])
        ]
        signs = np.sign(np.array(held, np.uint8).view(np.int8))
        np.testing.assert_array_equal(signs, np.sign(weights)[:, slice(*seat["matrix_cols"])])
