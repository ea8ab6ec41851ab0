// One site over time, and the sizes and lifetimes of its blocks.
/* global run, element, printable, counted, showSize, showCount, showShare, shareBar, readoutRow,
   showError, showReadout, hideReadout, capital, Plot, framesOf, drawScale */
/* exported drawSiteFigures */
const exactSize = power => showSize(2 ** power).replace(/\.0+ /, ' ');

function lifetimeName(level) {
  if (!level) return `its own ${run.word}`;
  const least = 2 ** (level - 1);
  return level === 1 ? '1' : `${showCount(least)} to ${showCount(2 * least - 1)}`;
}

// Each class is a label and a count of blocks.
function histogram(title, classes) {
  const used = classes.filter(([, blocks]) => blocks);
  const total = used.reduce((sum, [, blocks]) => sum + blocks, 0);
  return element('div', 'histogram', element('h3', '', title), ...used.map(([label, blocks]) => {
    const row = element('div', '', element('span', '', label),
                        shareBar(blocks, total, 'var(--accent)'),
                        element('span', 'n', showCount(blocks)));
    row.title = showShare(blocks, total);
    return row;
  }), used.length ? '' : element('p', 'remark', 'No block was allocated.'));
}

function drawCurve(track, site, key, show, label) {
  const [canvas, scale] = track.children, {columns} = site, values = columns[key];
  const plot = new Plot(canvas, columns, [columns.first_frame, columns.last_frame]);
  const picked = plot.pick(values), samples = plot.sample(values, picked);
  plot.top = Math.max(1.6 * Math.max(...samples), 1);
  drawScale(scale, plot.top, show, 1);
  const colour = run.palette[key === 'allocations' ? 2 : 0];
  plot.area(samples, colour, 0.5);
  plot.line(samples, colour);
  canvas.onpointerleave = hideReadout;
  canvas.onpointermove = ({offsetX, clientX, clientY}) => {
    const column = picked[Math.floor(offsetX)];
    if (column === undefined) return;
    const frames = capital(run.rangeName(framesOf(columns, column), site));
    showReadout(clientX, clientY, element('b', '', frames),
                readoutRow(label, show(values[column])));
  };
}

function drawSiteFigures(node, site) {
  const curves = [['peak_bytes', showSize, 'Alive'],
                  ['allocations', showCount, `Allocations a ${run.word}`]];
  const tracks = curves.map(([, , label]) =>
    element('div', 'track', element('canvas'), element('div', 'scale'), element('b', '', label)));
  const {allocated, peak_bytes: peak} = site;
  node.replaceChildren(
    element('p', '', `In ${run.rangeName([site.from, site.to], site)} ` +
            (site.stacks > 1 ? `its ${showCount(site.stacks)} stacks allocate ` : 'it allocates ') +
            `${counted(allocated.blocks, 'block')} of ${showSize(allocated.bytes)} from ` +
            `${printable(site.heap)}. At most ${showSize(peak)}${showError(site)} is alive` +
            (peak ? `, in ${run.frameName(site.peak_frame, site)}.` : '.')),
    ...tracks,
    element('div', 'pair',
            histogram('Sizes', site.sizes.map((one, power) =>
              [`up to ${exactSize(power)}`, one.blocks])),
            histogram(`Lifetimes in ${run.word}s`, [
              ...site.lifetimes.map((one, level) => [lifetimeName(level), one.blocks]),
              ['not freed', site.never_freed.blocks]])));
  curves.forEach((curve, at) => drawCurve(tracks[at], site, ...curve));
}
