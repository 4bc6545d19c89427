// Names are the user's text. They reach the page only as text nodes and canvas text, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { statistics, chip } = data;
const { layers, groups } = statistics;

function make(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS(parent.namespaceURI, tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return parent.appendChild(node);
}

const formats = {
  whole: new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 }),
  figures: new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 }),
  brief: new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 }),
};
const whole = (n) => formats.whole.format(n);
const figures = (n) => (n >= 1000 ? whole(n) : formats.figures.format(n));
const brief = (n) => formats.brief.format(n);
const counted = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;
const percent = (part) => `${(100 * part).toFixed(1)}%`;
const times = (factor) => (Number.isFinite(factor) ? `${factor.toFixed(2)}\u00d7` : "\u2013");

function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 3);
  return `${figures(n / 1024 ** power)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

const largest = (values) => values.reduce((a, b) => Math.max(a, b), 0);
const dramBytes = (cost) => Object.values(cost.dram_bytes).reduce((a, b) => a + b);
const modeOf = (layer) => groups[layer.group]?.mode ?? "";
const theme = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

// The golden angle keeps neighbours apart.
const colourOf = (layer) => (layer < 0 ? "#8a93a3" : `hsl(${(215 + layer * 137.5) % 360} 58% 52%)`);

function describeCost(cost) {
  return (
    `${whole(cost.cycles)} cycles, ${times(cost.cycles_over_bound)} the bound\n` +
    `${percent(cost.utilisation)} utilised, limited by ${cost.limit}`
  );
}

function describeLayer(index) {
  const layer = layers[index];
  if (!layer) return "";
  return [layer.name, `${layer.kind} ${layer.mapping}`, describeCost(layer)].join("\n");
}

const describeGroup = (i) => `group ${i}, ${groups[i].mode}\n${describeCost(groups[i])}`;

function addTip(node, textAt) {
  const tip = byId("tip");
  node.addEventListener("mouseleave", () => (tip.hidden = true));
  node.addEventListener("mousemove", (event) => {
    tip.textContent = textAt(event);
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  });
}

const onSelect = [];
function selectLayer(index) {
  if (layers[index]) onSelect.forEach((listener) => listener(index));
}

function marksSelection(nodes) {
  onSelect.push((index) => nodes.forEach((node, i) => node.classList.toggle("chosen", i === index)));
}

function sharpContext(canvas, width, height) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}
