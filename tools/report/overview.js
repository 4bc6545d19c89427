function addMeter(parent, part) {
  make(make(parent, "div", { class: "meter" }), "div").style.width = percent(Math.min(part, 1) || 0);
}

function drawHeadlines() {
  const s = statistics;
  document.title = byId("title").textContent = `${s.model || "program"} on ${s.target}`;
  byId("subtitle").textContent =
    `${counted(chip.cores, "core")} with ${counted(chip.arrays, "array")} of ` +
    `${chip.rows}\u00d7${chip.cols} each, ${bytes(chip.sram_bytes)} of SRAM, ${chip.clock_mhz} MHz. ` +
    `${counted(layers.length, "layer")} in ${counted(groups.length, "group")}, ` +
    `${whole(s.macs.total)} MACs, batch ${s.batch}.`;

  const card = (label, value, part, note) => {
    const node = make(byId("cards"), "div", { class: "card" });
    make(node, "span", {}, label);
    make(node, "b", {}, value);
    addMeter(node, part);
    make(node, "span", {}, note);
  };
  const bounded = (label, value, bound, format) => {
    const short = format === whole ? brief : format;
    const note = bound ? `${times(value / bound)} the bound, ${short(bound)}` : "none needed";
    card(label, format(value), bound / value, note);
  };
  bounded(`Cycles (${figures(s.latency_ms - s.host_ms)} ms)`, s.cycles, s.bounds.cycles, whole);
  card("Samples per second", figures(s.samples_per_second), s.limit_busy,
       `limit: ${s.limit}, ${percent(s.limit_busy)} busy`);
  const dramPart = s.energy_breakdown_uj.dram / s.energy_uj || 0;
  card("Energy", `${figures(s.energy_uj)} \u00b5J`, dramPart, `${percent(dramPart)} of it in DRAM`);
  const leakagePart = s.energy_breakdown_uj.leakage / s.energy_uj || 0;
  card("Power", `${figures(s.power_mw)} mW`, leakagePart, `${percent(leakagePart)} of it leakage`);
  const arrayPart = (s.area_breakdown_mm2.arrays + s.area_breakdown_mm2.converters) / s.area_mm2;
  card("Area", `${figures(s.area_mm2)} mm\u00b2`, arrayPart, `${percent(arrayPart)} of it arrays`);
  const hostPart = s.host_ms / s.latency_ms || 0;
  card("Latency", `${figures(s.latency_ms)} ms`, hostPart, `${percent(hostPart)} of it on the host`);
  bounded("Activations", s.activations, s.bounds.activations, whole);
  bounded("Feature traffic", s.dram_bytes.features, s.bounds.feature_bytes, bytes);
  bounded("Weight traffic", s.dram_bytes.weights, s.bounds.weight_bytes, bytes);
}

function drawNetwork() {
  const svg = byId("network");
  const [top, base, height] = [34, 104, 124];
  const step = Math.max(svg.parentNode.clientWidth / Math.max(layers.length, 1), 6);
  svg.setAttribute("width", step * layers.length);
  svg.setAttribute("height", height);
  groups.forEach((group, i) => {
    const x = step * layers.findIndex((layer) => layer.group === i);
    const width = Math.max(step * group.layers.length - 2, 0);
    const box = { x: x + 1, y: top, width, height: height - top, rx: 3 };
    addTip(make(svg, "rect", { ...box, class: `band ${group.mode}` }), () => describeGroup(i));
    if (width > 14) make(svg, "text", { x: x + 4, y: height - 6 }, width > 50 ? `group ${i}` : i);
  });
  data.sources.forEach((sources, to) => {
    for (const from of sources.filter((source) => source >= 0 && source < to - 1)) {
      const [a, b] = [step * (from + 0.5), step * (to + 0.5)];
      const lift = Math.min(12 + 5 * (to - from), 2 * top - 4);
      make(svg, "path", { class: "arc", d: `M${a} ${top}Q${(a + b) / 2} ${top - lift} ${b} ${top}` });
    }
  });
  const most = largest(layers.map((layer) => layer.cycles)) || 1;
  const bars = layers.map((layer, i) => {
    const size = 3 + ((base - top - 8) * layer.cycles) / most;
    const box = { x: step * (i + 0.2), y: base - size, width: step * 0.6, height: size };
    const bar = make(svg, "rect", { ...box, class: `mark ${modeOf(layer)}` });
    addTip(bar, () => describeLayer(i));
    bar.addEventListener("click", () => selectLayer(i));
    return bar;
  });
  marksSelection(bars);
}

function drawRoofline() {
  const svg = byId("roofline");
  const [left, right, top, bottom] = [48, 426, 10, 216];
  const plotted = (cost, macs) => ({ cost, x: macs / dramBytes(cost), y: macs / cost.working_cycles });
  const visible = (point) => point.x > 0 && Number.isFinite(point.x + point.y);
  const dots = groups.map((group) => plotted(group, group.macs)).filter(visible);
  const ring = [plotted(statistics, statistics.macs.on_arrays)].filter(visible);
  const knee = { x: chip.peak_macs_per_cycle / chip.dram_bytes_per_cycle, y: chip.peak_macs_per_cycle };

  const logAxis = (key, from, to, addTick) => {
    const logs = [knee, ...dots, ...ring].map((point) => Math.log10(point[key]));
    const [low, high] = [Math.floor(Math.min(...logs) - 0.2), Math.ceil(Math.max(...logs) + 0.1)];
    const place = (value) => from + ((to - from) * (Math.log10(value) - low)) / (high - low);
    for (let power = low; power <= high; power++) addTick(place(10 ** power), brief(10 ** power));
    return { place, least: 10 ** low };
  };
  const x = logAxis("x", left, right, (at, label) => {
    make(svg, "line", { class: "grid", x1: at, x2: at, y1: top, y2: bottom });
    make(svg, "text", { x: at, y: bottom + 13, "text-anchor": "middle" }, label);
  });
  const y = logAxis("y", bottom, top, (at, label) => {
    make(svg, "line", { class: "grid", x1: left, x2: right, y1: at, y2: at });
    make(svg, "text", { x: left - 5, y: at + 3, "text-anchor": "end" }, label);
  });
  make(svg, "text", { x: (left + right) / 2, y: 245, "text-anchor": "middle" }, "MACs per DRAM byte");
  make(svg, "text", { transform: "translate(10 150) rotate(-90)" }, "MACs per cycle");

  const foot = Math.max(x.least, y.least / chip.dram_bytes_per_cycle);
  const corner = (a, b) => `${x.place(a)} ${y.place(b)}`;
  const roof = `M${corner(foot, foot * chip.dram_bytes_per_cycle)}L${corner(knee.x, knee.y)}H${right}`;
  make(svg, "path", { class: "roof", d: roof });
  const circle = (point, r, kind) =>
    make(svg, "circle", { cx: x.place(point.x), cy: y.place(point.y), r, class: kind });
  for (const point of ring) addTip(circle(point, 7, "whole"), () => describeCost(statistics));
  for (const point of dots) {
    const dot = circle(point, 3.5, `mark ${point.cost.mode}`);
    addTip(dot, () => describeGroup(groups.indexOf(point.cost)));
  }
}

function drawBars() {
  const bar = (id, name, part, text) => {
    make(byId(id), "span", {}, name.replace("_", " ").replace(/[sd]ram/, (s) => s.toUpperCase()));
    addMeter(byId(id), part);
    make(byId(id), "span", {}, text);
  };
  const breakdown = (id, amounts, total, unit) => {
    const parts = Object.entries(amounts).filter(([, amount]) => amount > 0);
    for (const [name, amount] of parts.sort((a, b) => b[1] - a[1])) {
      bar(id, name, amount / total, `${figures(amount)} ${unit}, ${percent(amount / total)}`);
    }
  };
  breakdown("energy", statistics.energy_breakdown_uj, statistics.energy_uj, "\u00b5J");
  breakdown("area", statistics.area_breakdown_mm2, statistics.area_mm2, "mm\u00b2");
  for (const [name, use] of Object.entries(statistics.memories)) {
    const text = `${bytes(use.peak_bytes)} of ${bytes(use.capacity_bytes)}`;
    bar("memories", name, use.peak_bytes / use.capacity_bytes, text);
  }
}

drawHeadlines();
drawNetwork();
drawRoofline();
drawBars();
