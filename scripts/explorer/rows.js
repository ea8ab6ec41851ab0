// The answer as a table of sites.
/* global address, run, element, swatch, byId, printable, counted, showSize, showCount, showShare,
   showError, shareBar, placeOf */
/* exported drawRows, markOpenRow, shortSource */
function shortSource({path, line, module}) {
  return path ? path.slice(path.lastIndexOf('/') + 1) + (line ? `:${line}` : '') : module;
}

function siteCell(catalog, row) {
  const stack = catalog.stacks[row.stack];
  const [first, ...callers] = stack.leads.map(place => placeOf(catalog, place));
  const tag = text => element('span', 'tag', text);
  return element('td', 'site', element('div', 'lead-call', ...[
    element('code', '', first?.label ?? '[no stack]'),
    first && first.module !== 'guessed' &&
      element('span', 'source', printable(shortSource(first))),
    stack.resource && element('span', '', stack.resource),
    row.party !== 'game' && tag(row.party),
    row.stacks > 1 && tag(counted(row.stacks, 'stack')),
    element('span', 'callers', callers.map(place => `← ${place.label}`).join(' ')),
  ].filter(Boolean)));
}

function markOpenRow() {
  for (const node of byId('rows').querySelectorAll('tbody tr'))
    node.setAttribute('aria-selected', node.dataset.site === address.state.site);
}

// `shown` is the answer, with `key`, `sign` and `systems` from answer.js.
function drawRows(shown) {
  const {rows, key, sign} = shown, hadFocus = byId('rows').contains(document.activeElement);
  const focusedSite = document.activeElement.dataset.site;
  const nodes = rows.map((row, at) => {
    const system = shown.systems[row.system];
    const amounts = {bytes: showSize(row.bytes) + showError(row), blocks: showCount(row.blocks)};
    const node = element(
      'tr', '',
      element('td', 'n amount', sign + amounts[key],
              shareBar(row[key], rows[0][key], system.colour)),
      element('td', 'n faint', showShare(row[key], shown.listed[key])),
      element('td', 'n', sign + amounts[key === 'bytes' ? 'blocks' : 'bytes']),
      siteCell(shown.catalog, row),
      element('td', 'system', swatch(system.colour), system.name));
    node.tabIndex = at ? -1 : 0;
    node.dataset.site = row.site;
    return node;
  });
  const titles = key === 'bytes' ? ['Bytes', 'Share', 'Blocks'] : ['Blocks', 'Share', 'Bytes'];
  const head = element('tr', '', ...titles.map(title => element('th', 'n', title)),
                       element('th', '', 'Site'), element('th', 'system', 'System'));
  byId('rows').replaceChildren(
    element('table', '', element('thead', '', head), element('tbody', '', ...nodes)),
    shown.row_count > rows.length ? element('p', 'remark', `The first ${rows.length} of ` +
      `${counted(shown.row_count, 'site')}. A filter finds the others.`) : '');
  markOpenRow();
  if (hadFocus) (nodes.find(node => node.dataset.site === focusedSite) ?? nodes[0]).focus();
}

byId('rows').addEventListener('click', ({target}) => {
  const site = target.closest('tr')?.dataset.site;
  if (site && getSelection().isCollapsed) address.go(run.open(site));
});

byId('rows').addEventListener('keydown', event => {
  const {target: row, key} = event, body = row.parentElement;
  const next = {ArrowDown: row.nextSibling, ArrowUp: row.previousSibling,
                Home: body.firstChild, End: body.lastChild}[key];
  if (key === 'Enter') address.go(run.open(row.dataset.site));
  if (!next || event.altKey) return;
  event.preventDefault();
  for (const other of body.rows) other.tabIndex = other === next ? 0 : -1;
  next.focus();
  if (address.state.site) address.replace(run.open(next.dataset.site));
});
