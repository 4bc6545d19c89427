const seats = data.arrays.seats.map(([layer, core, array, row, col, pattern]) => ({
  layer, core, array, row, col, ...data.arrays.patterns[pattern],
}));

const collide = (a, b) =>
  a.row < b.row + b.rows && b.row < a.row + a.rows && a.col < b.col + b.cols && b.col < a.col + a.cols;

// Arrays that are rewritten show the layer's first load. The others show all that they ever hold.
function arrayContents(layer) {
  const arrays = new Map();
  for (const seat of seats) {
    if (chip.rewritable && seat.layer !== layer) continue;
    const number = seat.core * chip.arrays + seat.array;
    if (!arrays.has(number)) arrays.set(number, []);
    if (!arrays.get(number).some((other) => collide(seat, other))) arrays.get(number).push(seat);
  }
  return [...arrays].sort((a, b) => a[0] - b[0]).map(([, held]) => held);
}

function drawSeat(context, seat, scale, strength) {
  const [x, y, width, height] = [seat.col, seat.row, seat.cols, seat.rows].map((n) => n * scale);
  const patch = new ImageData(seat.width, seat.digits.length / seat.width);
  for (let i = 0; i < seat.digits.length; i++) patch.data[4 * i + 3] = 30 + 25 * seat.digits[i];
  const stencil = new OffscreenCanvas(patch.width, patch.height).getContext("2d");
  stencil.putImageData(patch, 0, 0);
  Object.assign(stencil, { globalCompositeOperation: "source-in", fillStyle: colourOf(seat.layer) });
  stencil.fillRect(0, 0, patch.width, patch.height);
  Object.assign(context, { globalAlpha: strength, imageSmoothingEnabled: false });
  context.drawImage(stencil.canvas, x, y, width, height);
  context.strokeRect(x, y, width, height);
}

function drawArrays(layer) {
  const shown = arrayContents(layer);
  const side = shown.length > 100 ? 56 : shown.length > 8 ? 100 : 150;
  const scale = side / Math.sqrt(chip.rows * chip.cols);
  const outline = theme("card");
  byId("arrays").replaceChildren();
  for (const held of shown) {
    const figure = make(byId("arrays"), "figure");
    const canvas = make(figure, "canvas");
    make(figure, "figcaption", {}, `${held[0].core}.${held[0].array}`);
    const context = sharpContext(canvas, Math.ceil(chip.cols * scale), Math.ceil(chip.rows * scale));
    context.strokeStyle = outline;
    for (const seat of held) drawSeat(context, seat, scale, seat.layer === layer ? 1 : 0.3);
    const seatAt = (event) => {
      const cell = { row: event.offsetY / scale, col: event.offsetX / scale, rows: 0, cols: 0 };
      return held.find((seat) => collide(seat, cell));
    };
    addTip(canvas, (event) => {
      const seat = seatAt(event);
      if (!seat) return "";
      const full = percent(seat.cells / (seat.rows * seat.cols));
      return `${seat.rows}\u00d7${seat.cols} cells, ${full} with weights\n${describeLayer(seat.layer)}`;
    });
    canvas.addEventListener("click", (event) => selectLayer(seatAt(event)?.layer));
  }
  const own = (list) => list.filter((seat) => seat.layer === layer).length;
  byId("layer-choice").value = layer;
  byId("arrays-note").textContent = own(seats)
    ? `${layers[layer].mapping}. Showing ${own(shown.flat())} of its ${own(seats)} placements. ` +
      "Arrays are numbered core.array. Rows are inputs, columns are outputs, and pale cells hold zeros."
    : "This layer does not use the arrays.";
}

layers.forEach((layer, i) => make(byId("layer-choice"), "option", { value: i }, layer.name));
byId("layer-choice").addEventListener("change", (event) => selectLayer(Number(event.target.value)));
onSelect.push(drawArrays);
