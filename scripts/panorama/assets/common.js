// What all scripts of the panorama and the explorer share. A game's text only ever enters a page as
// a text node.
/* exported all, clamp, element, button, swatch, showSize, showTime, showCount, showShare,
   showError, roundStep, readoutRow, showReadout, hideReadout */
const readout = document.getElementById('readout');
document.body.classList.add('live');

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function button(text, onClick) {
  const node = element('button', '', text);
  node.type = 'button';
  node.addEventListener('click', onClick);
  return node;
}

function scaled(value, step, units) {
  let power = 0;
  for (; value >= step && power + 1 < units.length; power++) value /= step;
  const decimals = !power || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${units[power]}`;
}

const showSize = value => scaled(value, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB', 'EiB']);
const showTime = value => scaled(value, 1000, ['ns', 'µs', 'ms', 's']);
// What follows an estimate from a sampled trace.
const showError = ({error_bytes: error}) => error ? ` ± ${showSize(error)}` : '';
const showCount = value => value.toLocaleString('en-US');

function showShare(part, whole) {
  const percent = 100 * part / whole;
  return percent && percent < 0.1 ? '<0.1%' : `${Number(percent.toFixed(1))}%`;
}

// The least of 1, 2, 5, 10, 20 and so on that reaches `rough`.
function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(Math.max(rough, 1)));
  return [1, 2, 5, 10].find(factor => factor * power >= rough) * power;
}

function swatch(colour) {
  const node = element('i', 'swatch');
  node.style.setProperty('--colour', colour);
  return node;
}

function readoutRow(label, value, colour) {
  const name = element('span', '', colour ? swatch(colour) : '', label);
  return element('div', '', name, element('span', '', value));
}

// Shows the tooltip beside (x, y), on whichever side has room.
function showReadout(x, y, ...children) {
  readout.replaceChildren(...children);
  readout.hidden = false;
  readout.style.left = '0';
  const {width, height} = readout.getBoundingClientRect();
  const room = document.documentElement.clientWidth;
  const left = x + 16 + width < room ? x + 16 : x - 16 - width;
  readout.style.left = `${clamp(left, 4, room - width - 4)}px`;
  readout.style.top = `${Math.max(4, Math.min(y + 14, innerHeight - height - 8))}px`;
}

function hideReadout() {
  readout.hidden = true;
}
