// Asks for the stacks of the selected frames, and shows them in the chosen form.
/* global address, run, all, element, button, byId, refill, printable, counted, showSize, showCount,
   showCommand, Query, FILTERS, FlameGraph, parseTree, pathOf, boxAt, drawRows, markOpenRow,
   showError, drawTree, redraw */
/* exported updateAnswer */

// The parameters that say which blocks are meant.
function selectionAsked() {
  const {state} = address, [from, to] = run.selection ?? [];
  const [versusFrom, versusTo] = address.range('versus') ?? [];
  return {
    from, to, 'blocks': state.show, 'alive-at': state.show === 'kept' && to && state.until,
    'heap': state.heap ?? state.jump, 'by': state.by, 'system': state.system, 'party': state.party,
    'thread': state.thread, 'min-size': state.min, 'max-size': state.max, 'match': state.text,
    'versus-from': versusFrom, 'versus-to': versusTo, 'versus': state.baseline && 'baseline',
    'side': (versusFrom || state.baseline) && state.side};
}

const updateAnswer = (() => {
  const TRUNK_SHARE = 0.9;
  let shown = null, totals = null, drawn = {};
  const flame = new FlameGraph(byId('flame-boxes'), box =>
    address.go({box: pathOf(box), ...run.open(box.parent && flame.graph.siteOf(box))}));
  const query = new Query(byId('answer-status'), take, () => take(null));
  const totalsQuery = new Query(byId('totals-status'), answer => {
    totals = answer;
    redraw();
  });

  const showAmount = amount =>
    shown.key === 'bytes' ? showSize(amount.bytes) : showCount(amount.blocks);

  function take(answer) {
    shown = answer;
    if (shown) {
      shown.key = shown.by_count ? 'blocks' : 'bytes';
      shown.sign = shown.compared ? shown.side === 'less' ? '−' : '+' : '';
      run.answeredHeap = shown.heap = shown.heap_name;
    }
    if (!query.isRefresh) {
      totals = null;
      totalsQuery.cancel();
    }
    redraw();
  }

  function caption() {
    const frames = run.rangeName([shown.from, shown.to], shown);
    return {
      allocated: `allocated in ${frames}`,
      freed: `freed in ${frames}`,
      kept: `allocated in ${frames} and alive at the end of ${run.frameName(shown.until, shown)}`,
      alive: `alive at the end of ${run.frameName(shown.to, shown)}`,
      grown: `gained over ${frames}`}[shown.blocks];
  }

  function choiceButton(label, amount, isChosen, change) {
    const node = button(`${label} `, () => address.go({...change, box: null, ...run.open(null)}));
    node.append(element('b', '', amount));
    node.setAttribute('aria-pressed', isChosen);
    return node;
  }

  function summary() {
    const {compared, total} = shown;
    const amount = `${showSize(total.bytes)}${showError(shown)} in ` +
                   `${shown.error_bytes ? 'about ' : ''}${counted(total.blocks, 'block')}`;
    const words = element('span', '', element('b', '', amount), ` ${caption()}`);
    if (!compared) {
      const heaps = totals?.heaps.filter(heap => heap[shown.key] || heap.name === shown.heap) ?? [];
      if (!totals) words.append(` (${printable(shown.heap)})`);
      return [words, element('span', 'choice', ...heaps.map(heap => choiceButton(
        printable(heap.name), showAmount(heap), heap.name === shown.heap, {heap: heap.name})))];
    }
    words.append(` (${printable(shown.heap)}), against `,
                 element('b', '', showAmount(compared.total)),
                 ` in ${run.rangeName([compared.from, compared.to], compared)}`,
                 address.state.baseline ? ' of the baseline' : '');
    return [words, element('span', 'choice', ...[['more', '+'], ['less', '−']].map(([side, sign]) =>
      choiceButton(`Sites with ${side}`,
                   (compared[side][shown.key] ? sign : '') + showAmount(compared[side]),
                   side === shown.side, {side: side === 'less' ? side : null})))];
  }

  function explainEmpty() {
    const filters = FILTERS.filter(key => address.state[key]);
    const isSame = address.state.versus === address.state.frames && !address.state.baseline;
    const clear = () => address.go(Object.fromEntries(filters.map(key => [key, null])));
    const text = !shown.compared ? `${shown.estimated ? 'No sample' : 'Nothing'} ` +
                                   `${filters.length ? 'that passes the filters ' : ''}` +
                                   `in ${printable(shown.heap)} was ${caption()}.` :
                 isSame ? 'Now select the frames to compare with these.' :
                          `No site has ${shown.side} here.`;
    refill(byId('empty'), element('p', '', text),
           filters.length && button('Clear the filters', clear));
  }

  function graphOf(direction) {
    const tree = shown.trees[direction], root = tree.root ??= parseTree(tree.boxes);
    const showWidth = (width, isBare) => shown.sign + (shown.key === 'bytes' ? showSize(width) :
                                       isBare ? showCount(width) : counted(width, 'block'));
    return {root, showWidth, zoomed: boxAt(root, address.state.box), names: shown.catalog.names,
            isTopDown: direction === 'top_down', systemOf: box => shown.systems[box.account],
            siteOf: box => String(tree.sites[box.index])};
  }

  function colourSystems() {
    let rank = 0;
    shown.systems = shown.system_names.map(name => {
      const isLayer = run.systemColour(name) !== run.grey;
      return {name: printable(name), colour: run.systemColour(name, isLayer ? -1 : rank++)};
    });
    return shown.systems.map(system => system.colour).join();
  }

  function drawResult() {
    const {as: form, box} = address.state, isTree = form === 'top_down' || form === 'bottom_up';
    const id = !shown ? '' : !shown.rows.length ? 'empty' : isTree ? 'tree' :
               form === 'flame' ? 'flame-boxes' : 'rows';
    for (const node of byId('result').children) node.hidden = node.id !== id;
    const now = {shown, form, box, colours: shown && colourSystems(),
                 width: id === 'flame-boxes' && byId(id).clientWidth};
    const isSame = Object.keys(now).every(key => now[key] === drawn[key]);
    const isNew = form !== drawn.form || (shown !== drawn.shown && !query.isRefresh);
    const isFirst = !drawn.shown;
    drawn = now;
    if (id === 'empty') return explainEmpty();
    if (isSame || !shown) return markOpenRow();
    const graph = id !== 'rows' && graphOf(isTree ? form : 'top_down');
    if (!graph) drawRows(shown);
    else if (isTree) drawTree(graph);
    else flame.show(graph);
    if (!isNew) return;
    if (graph) scrollToRow((graph.zoomed.parent ? graph.zoomed : endOfTrunk(graph)).node);
    else scrollToRow(isFirst && byId('rows').querySelector('[aria-selected=true]'));
  }

  // The callers that nearly all stacks share would fill the screen.
  function endOfTrunk({root, isTopDown}) {
    let box = root;
    while (isTopDown && box.children[0]?.width > TRUNK_SHARE * root.width) box = box.children[0];
    return box;
  }

  function scrollToRow(node) {
    const result = byId('result');
    result.scrollTop = 0;
    if (node?.isConnected)
      result.scrollTop = node.getBoundingClientRect().top - result.getBoundingClientRect().top -
                         2 * node.offsetHeight;
  }

  // The panel of a site takes room from the flame graph.
  new ResizeObserver(() => requestAnimationFrame(drawResult)).observe(byId('result'));

  return () => {
    const asked = selectionAsked(), version = run.versionOf(run.selection);
    query.ask({question: 'stacks', ...asked}, version);
    // The totals cost several queries, so they wait for the answer.
    if (shown && query.hasAnswered)
      totalsQuery.ask({question: 'totals', ...asked, heap: shown.heap}, version);
    for (const one of all('#measures button')) {
      const amount = one.value === shown?.blocks ? shown.total : totals?.[one.value];
      one.lastChild.textContent = amount ? showAmount(amount) : shown ? '…' : '';
    }
    refill(byId('summary'), ...shown ? summary() : []);
    showCommand(byId('command'), shown?.command);
    drawResult();
    return shown;
  };
})();
