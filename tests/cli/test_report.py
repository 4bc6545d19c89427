"""The report in headless Chromium, and users' names in every output."""

import csv
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import onnx
import pytest
import small_models

MARKUP = '</script><img src=x onerror="document.title=1"><!--'
NAMES = [f"=1+1{MARKUP}", '@a\x1b[2J\n\u009b\u202e,"b"', "INVALID"]

# Runs after the page's own script, and leaves what it saw in the document.
PROBE = """<script>
const pixels = (canvas) => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
const painted = (canvas) => new Set(new Uint32Array(pixels(canvas).data.buffer)).size;
const all = (selector) => [...document.querySelectorAll(selector)];
const column = (n) => all(`#layers td:nth-child(${n})`).map((cell) => cell.textContent);
const seen = { title: document.title, names: column(2), images: all("img").length,
               cards: all(".card b").map((b) => b.textContent), bars: all("#network .mark").length,
               colours: all("canvas").map(painted), roofline: all("#roofline circle").length };
all("#layers th")[5].click();
seen.sorted = column(6);
all("#layers tbody tr")[0].click();
seen.chosen = document.getElementById("layer-choice").selectedOptions[0].textContent;
seen.slowest = column(2)[0];
const timeline = document.getElementById("timeline"), before = timeline.toDataURL();
const box = timeline.getBoundingClientRect();
for (const [type, x] of [["mousedown", 200], ["mouseup", 300]]) {
  timeline.dispatchEvent(new MouseEvent(type, { clientX: box.x + x, clientY: box.y + 30 }));
}
seen.zoomed = timeline.toDataURL() !== before;
document.body.replaceChildren(document.createElement("output"));
document.body.firstChild.textContent = JSON.stringify(seen);
</script>"""


def browse(cimc, program):
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium:
        if os.environ.get("CI"):
            pytest.fail("CI needs Chromium")
        pytest.skip("Chromium is not installed")
    cimc("report", program, "-o", page := cimc.path(".html"))
    page.write_text(page.read_text() + PROBE)
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--enable-logging=stderr"]
    options += ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    options += [f"--user-data-dir={cimc.path('')}", "--dump-dom", page.as_uri()]
    done = subprocess.run([chromium, *options], capture_output=True, text=True, timeout=300)
    assert "CONSOLE" not in done.stderr  # A script error, or an attempt to load something.
    return json.loads(html.unescape(re.search("<output>(.*)</output>", done.stdout, re.S)[1]))


@pytest.fixture(scope="module")
def odd(session_cimc):
    model = small_models.with_host_step()
    for node, name in zip(model.graph.node, [NAMES[0], NAMES[2], NAMES[1]], strict=True):
        node.name = name
    model.graph.node[0].output[0] = model.graph.node[1].input[0] = NAMES[1]
    path = session_cimc.path("\x1b[31m.onnx")
    path.write_bytes(
        onnx.ModelProto.SerializeToString(model).replace(b"INVALID", b"bad\xff\xc0\x80!")
    )
    data = session_cimc.file({"x": small_models.uniform(4, 3, 6, 5)})
    return session_cimc.compile(path, data), data


@pytest.mark.parametrize("program", ["digital", "analog"])
def test_the_page_draws_sorts_selects_and_zooms(request, cimc, program):
    built = request.getfixturevalue(program)
    seen, layers = browse(cimc, built.program), built.stats["layers"]
    assert seen["names"] == [layer["name"] for layer in layers]
    assert seen["cards"][0] == f"{built.stats['cycles']:,}"
    assert seen["bars"] == len(layers)
    assert seen["roofline"] >= 2
    assert len(seen["colours"]) > 2 and min(seen["colours"][:3]) > 2
    assert seen["sorted"] == [f"{c:,}" for c in sorted((x["cycles"] for x in layers), reverse=True)]
    assert seen["chosen"] == seen["slowest"]
    assert seen["zoomed"]


def test_names_stay_text_in_the_page(cimc, odd):
    seen = browse(cimc, odd[0].program)
    assert seen["names"] == NAMES[:2]
    assert seen["images"] == 0
    assert seen["title"].endswith("on sram-edge")


def test_names_stay_text_in_a_spreadsheet(cimc, odd):
    cimc("report", odd[0].program, "-o", cimc.path(".html"), "--csv", table := cimc.path(".csv"))
    with table.open(newline="") as lines:
        rows = list(csv.DictReader(lines))
    assert rows[0]["name"] == "'" + NAMES[0]
    assert rows[1]["name"].startswith("'@a\\x1b") and rows[1]["name"].endswith(',"b"')
    assert np.sum([int(row["cycles"]) for row in rows]) == odd[0].stats["cycles"]


def test_names_stay_text_on_a_terminal_and_in_json(cimc, odd):
    built, data = odd
    other = cimc.compile(built.source, data, "--set", "dram.bytes_per_cycle=1")
    views = ["--graph", "--layers", "--groups", "--arrays", "--memory", "--code", "--asm"]
    for command in (
        ["dump", built.program],
        *(["dump", built.program, view] for view in views),
        ["diff", built.program, other.program],
        ["check", built.source, built.program, "--input", data],
        ["run", built.program, "--trace", trace := cimc.path(".json")],
    ):
        assert cimc(*command).replace("\n", "").isprintable(), command
        cimc.json(*command)
    assert NAMES[1] in {event["name"] for event in json.loads(trace.read_text())["traceEvents"]}
    assert built.stats["host_ops"][0]["node"].startswith("bad\ufffd")
    strict = ["compile", built.source, "--timing-only", "--strict", "-o", cimc.path(".cim")]
    assert "bad\\xff" in cimc.error(*strict)
