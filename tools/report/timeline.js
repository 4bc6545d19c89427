// The engines and the SRAM share one axis of cycles.

const GUTTER = 62;
const AXIS = 20;
const SRAM_HEIGHT = 130;
const laneHeight = Math.max(Math.min(Math.floor(420 / data.lanes.length), 16), 3);
const allCycles = { start: 0, end: Math.max(statistics.cycles, 1) };
let view = allCycles;

const plotWidth = () => byId("timeline").clientWidth - GUTTER;
const cycleAt = (x) => view.start + ((x - GUTTER) / plotWidth()) * (view.end - view.start);

function openPlot(id, height) {
  const width = plotWidth();
  const context = sharpContext(byId(id), GUTTER + width, height);
  const scale = width / (view.end - view.start);
  const xOf = (cycle) => GUTTER + Math.min(Math.max((cycle - view.start) * scale, 0), width);
  const ink = theme("faint");
  context.font = "10px system-ui, sans-serif";
  context.textBaseline = "middle";
  return {
    xOf,
    label(text, x, y, align) {
      Object.assign(context, { fillStyle: ink, globalAlpha: 1, textAlign: align });
      context.fillText(text, x, y);
    },
    bar(start, end, y, size, colour, alpha = 1) {
      if (end < view.start || start > view.end) return;
      Object.assign(context, { fillStyle: colour, globalAlpha: alpha });
      context.fillRect(xOf(start), y, Math.max(xOf(end) - xOf(start), 0.6), size);
    },
  };
}

function drawEngines() {
  const plot = openPlot("timeline", AXIS + laneHeight * data.lanes.length + 10);
  let now = 0;
  for (const group of groups) {
    const gap = Math.min((view.end - view.start) / plotWidth(), group.cycles);
    plot.bar(now, (now += group.cycles) - gap, 5, 9, theme(group.mode));
  }
  plot.label("groups", GUTTER - 6, 10, "right");
  const ground = theme("page");
  let labelled = -Infinity;
  data.lanes.forEach((lane, i) => {
    const y = AXIS + i * laneHeight;
    plot.bar(view.start, view.end, y, laneHeight - 1, ground);
    for (const [start, end, layer, busy] of lane.bars) {
      const alpha = 0.15 + 0.85 * Math.min(busy / Math.max(end - start, 1), 1);
      plot.bar(start, end, y, laneHeight - 1, colourOf(layer), alpha);
    }
    // Where lanes are too thin for their own names, cores are named.
    const core = laneHeight < 10 && lane.name.match(/\d+/)?.[0];
    if (y - labelled < 10 || (core && !lane.name.startsWith("array"))) return;
    plot.label(core ? `core ${core}` : lane.name, GUTTER - 6, y + laneHeight / 2, "right");
    labelled = y;
  });
}

const addressY = (address) => SRAM_HEIGHT * (1 - address / chip.sram_bytes);

function drawSram() {
  const plot = openPlot("sram", SRAM_HEIGHT + AXIS);
  plot.bar(view.start, view.end, 0, SRAM_HEIGHT, theme("page"));
  for (const [start, end, low, high, layer] of data.sram) {
    const size = Math.max(addressY(low) - addressY(high), 0.6);
    plot.bar(start, end, addressY(high), size, colourOf(layer));
  }
  plot.label(bytes(chip.sram_bytes), GUTTER - 6, 6, "right");
  plot.label("SRAM", GUTTER - 6, SRAM_HEIGHT / 2, "right");
  plot.label("0", GUTTER - 6, SRAM_HEIGHT - 5, "right");

  const rough = Math.max((view.end - view.start) / 9, 1);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * [1, 2, 5, 10].find((factor) => unit * factor >= rough);
  plot.label("cycle", GUTTER - 6, SRAM_HEIGHT + 12, "right");
  for (let at = Math.ceil(view.start / step) * step; at < view.end - step / 2; at += step) {
    plot.bar(at, at, SRAM_HEIGHT, AXIS - 4, theme("faint"));
    plot.label(whole(at), plot.xOf(at) + 4, SRAM_HEIGHT + 12, "left");
  }
}

function showCycles(cycles) {
  view = cycles;
  drawEngines();
  drawSram();
}

function isUnder(event, start, end) {
  return start <= cycleAt(event.offsetX + 1) && cycleAt(event.offsetX - 1) <= end;
}

function engineLayerAt(event) {
  const lane = data.lanes[Math.floor((event.offsetY - AXIS) / laneHeight)];
  return lane?.bars.find(([start, end]) => isUnder(event, start, end))?.[2];
}

function sramLayerAt(event) {
  const y = event.offsetY;
  const holds = ([start, end, low, high]) =>
    isUnder(event, start, end) && addressY(high) <= y + 1 && y - 1 <= addressY(low);
  return data.sram.findLast(holds)?.[4];
}

for (const [id, layerAt] of [["timeline", engineLayerAt], ["sram", sramLayerAt]]) {
  const canvas = byId(id);
  let pressed = null;
  addTip(canvas, (event) => {
    if (event.offsetX < GUTTER) return "";
    const cycle = whole(cycleAt(event.offsetX));
    if (event.buttons && pressed !== null) return `zoom from ${whole(cycleAt(pressed))} to ${cycle}`;
    return `cycle ${cycle}\n${describeLayer(layerAt(event))}`.trim();
  });
  canvas.addEventListener("mousedown", (event) => (pressed = Math.max(event.offsetX, GUTTER)));
  canvas.addEventListener("mouseup", (event) => {
    const released = Math.max(event.offsetX, GUTTER);
    const [from, to] = [pressed ?? released, released].sort((a, b) => a - b);
    pressed = null;
    if (to - from < 4) selectLayer(layerAt(event));
    else showCycles({ start: cycleAt(from), end: Math.max(cycleAt(to), cycleAt(from) + 10) });
  });
  canvas.addEventListener("dblclick", () => showCycles(allCycles));
}
addEventListener("resize", () => showCycles(view));
showCycles(allCycles);
