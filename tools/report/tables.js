// A column is a heading, what it takes from an item, and a format if that is a number.
function fillTable(table, items, columns) {
  const head = make(make(table, "thead"), "tr");
  const body = make(table, "tbody");
  const style = (format) => ({ class: format ? "number" : "" });
  const rows = items.map((item, i) => {
    const row = make(body, "tr");
    for (const [, valueOf, format] of columns) {
      const value = valueOf(item, i);
      make(row, "td", { ...style(format), title: value ?? "" }, format ? format(value) : value);
    }
    return row;
  });
  for (const [heading, valueOf, format] of columns) {
    const cell = make(head, "th", style(format), heading);
    cell.addEventListener("click", () => {
      const last = cell.getAttribute("aria-sort") ?? (format ? "ascending" : "descending");
      const sign = last === "ascending" ? -1 : 1;
      for (const other of head.children) other.removeAttribute("aria-sort");
      cell.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const values = items.map(valueOf);
      const compare = format ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
      const order = [...values.keys()].sort((a, b) => sign * compare(values[a], values[b]));
      for (const i of order) body.appendChild(rows[i]);
    });
  }
  return rows;
}

const layerRows = fillTable(byId("layers"), layers, [
  ["#", (_, i) => i, String],
  ["Name", (layer) => layer.name],
  ["Kind", (layer) => layer.kind],
  ["Group", (layer) => layer.group, String],
  ["Mode", modeOf],
  ["Cycles", (layer) => layer.cycles, whole],
  ["Over bound", (layer) => layer.cycles_over_bound, times],
  ["Utilised", (layer) => layer.utilisation, percent],
  ["Limit", (layer) => layer.limit],
  ["MACs", (layer) => layer.macs, brief],
  ["\u00b5J", (layer) => layer.energy_uj, figures],
  ["DRAM", dramBytes, bytes],
  ["Mapping", (layer) => layer.mapping],
]);
layerRows.forEach((row, i) => row.addEventListener("click", () => selectLayer(i)));
marksSelection(layerRows);
byId("csv").href = URL.createObjectURL(new Blob([data.csv], { type: "text/csv" }));

byId("host").hidden = statistics.host_ops.length === 0;
fillTable(byId("host-ops"), statistics.host_ops, [
  ["Node", (op) => op.node],
  ["Operator", (op) => op.op],
  ["Reason", (op) => op.reason],
]);

selectLayer(layers.findIndex((layer) => layer.macs > 0));
