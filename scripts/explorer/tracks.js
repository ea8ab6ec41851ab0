// The timeline's three tracks, their legends, and the figures of a frame under the pointer.
/* global address, run, element, button, swatch, byId, refill, printable, capital, showSize,
   showTime, showCount, readoutRow, Plot, framesOf, drawScale */
/* exported drawTracks, describeColumn, shownHeap */
const HEADROOM = 1.22, LEGEND_HEAPS = 7;

const shownHeap = ({heaps} = run.columns) =>
  heaps.find(heap => heap.name === run.heap && heap.bytes) ?? heaps[0];
const layerName = layer =>
  layer.name === undefined ? `${showCount(layer.members)} others` : printable(layer.name);
const layerColour = layer => layer.name === undefined ? run.grey : run.systemColour(layer.name);

function openTrack(id, title, columns = run.columns) {
  if (title) byId(id).querySelector('b').textContent = title;
  return new Plot(byId(id).querySelector('canvas'), columns, run.view);
}

function setScale(id, plot, highest, show, lines) {
  plot.top = Math.max(highest * HEADROOM, 1);
  drawScale(byId(id).querySelector('.scale'), plot.top, show, lines);
}

// A legend's entry is a filter, which a second click takes away.
function filterButton(key, value, label, colour) {
  const node = button('', () =>
    address.go({[key]: address.state[key] === value ? null : value, box: null}));
  node.append(swatch(colour), label);
  node.title = label;
  node.setAttribute('aria-pressed', value === (key === 'heap' ? run.heap : address.state[key]));
  return node;
}

function legendLine(label, colour, className = '') {
  const mark = swatch(colour);
  mark.className += ` ${className}`;
  return element('span', '', mark, label);
}

// Heaps lie inside each other, so they are not stacked.
function drawHeaps() {
  const plot = openTrack('heaps'), rss = plot.sample(run.columns.rss_bytes), shown = shownHeap();
  const heaps = run.columns.heaps.filter((heap, at) => at < LEGEND_HEAPS || heap === shown);
  const curves = heaps.map(heap => plot.sample(heap.bytes));
  const highs = curves.map(curve => Math.max(0, ...curve));
  // Mappings that are mostly untouched would flatten all else, so they may go off the scale.
  const needed = Math.max(...rss, highs[0], highs[heaps.indexOf(shown)]);
  const highest = Math.max(needed, ...highs.filter(high => high < 3 * needed));
  setScale('heaps', plot, highest, showSize, 3);
  plot.area(curves[heaps.indexOf(shown)], run.heapColour(shown.name), 0.3);
  heaps.forEach((heap, at) => plot.line(curves[at], run.heapColour(heap.name)));
  plot.line(rss, plot.ink);
  refill(byId('heaps-legend'), legendLine('resident (RSS)', 'var(--ink)', 'line'),
         ...heaps.map((heap, at) => filterButton(
           'heap', heap.name, printable(heap.name) + (highs[at] > plot.top ? ' ↑' : ''),
           run.heapColour(heap.name))));
}

function drawSystems() {
  const heap = shownHeap(run.columnsBySystem);
  const plot = openTrack('systems', `Systems in ${printable(heap.name)}`, run.columnsBySystem);
  const picked = plot.pick(heap.bytes), tops = plot.sample(heap.bytes, picked);
  setScale('systems', plot, Math.max(0, ...tops), showSize, 3);
  for (const layer of [...heap.layers].reverse()) {
    const isFaint = address.state.system && address.state.system !== layer.name;
    plot.context.globalCompositeOperation = 'destination-out';
    plot.area(tops, '#000');
    plot.context.globalCompositeOperation = 'source-over';
    plot.area(tops, layerColour(layer), isFaint ? 0.25 : 1);
    plot.sample(layer.bytes, picked).forEach((bytes, x) => tops[x] -= bytes);
  }
  refill(byId('systems-legend'), ...heap.layers.map(layer => layer.name === undefined ?
    legendLine(layerName(layer), run.grey) :
    filterButton('system', layer.name, layerName(layer), layerColour(layer))));
}

function drawTime() {
  const isSliced = run.word === 'slice', [blue, orange] = run.palette;
  if (isSliced && run.whole.estimated) {
    openTrack('time', 'Calls are not timed with --sample');
    return;
  }
  const plot = openTrack('time', isSliced ? 'Allocator time' : 'Frame time');
  const inAllocator = plot.sample(run.columns.allocator_ns);
  const times = isSliced ? inAllocator : plot.sample(run.columns.duration_ns);
  // Start-up and shutdown would flatten the rest.
  const [first, last] = run.view, edge = Math.ceil(plot.width / (last - first + 1)) + 8;
  const steady = times.slice(first === 1 ? edge : 0, last > run.whole.frames ? -edge : undefined);
  setScale('time', plot, Math.max(0, ...steady) || Math.max(0, ...times), showTime, 1);
  plot.area(times, blue);
  plot.area(inAllocator, orange);
  refill(byId('time-legend'), !isSliced && legendLine('frame time', blue),
         !run.whole.estimated && legendLine('inside malloc', orange));
}

function drawTracks() {
  drawHeaps();
  if (address.state.folded) return;
  drawSystems();
  drawTime();
}

function describeColumn(at) {
  const {columns} = run, [first, last] = framesOf(columns, at), name = run.rangeName([first, last]);
  const sizeRow = (label, bytes, colour) =>
    bytes && readoutRow(label.slice(0, 44), showSize(bytes), colour);
  return [
    element('b', '', first < last ? `The worst of ${name}` : capital(name)),
    ...columns.marks.filter(({frame}) => frame >= first && frame <= last).slice(0, 4)
        .map(mark => readoutRow('Mark', printable(mark.name).slice(0, 50))),
    run.word === 'frame' && readoutRow('Frame time', showTime(columns.duration_ns[at])),
    sizeRow('Resident', columns.rss_bytes[at]),
    ...columns.heaps.slice(0, LEGEND_HEAPS).map(heap =>
      sizeRow(printable(heap.name), heap.bytes[at], run.heapColour(heap.name))),
    element('hr'),
    ...shownHeap().layers.map(layer =>
      sizeRow(layerName(layer), layer.bytes[at], layerColour(layer))).reverse(),
  ].filter(Boolean);
}
