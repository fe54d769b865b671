// The user's source, or a file's nodes, with time and error beside each line.

const SOURCE_ROW_HEIGHT = 22;

/** What became of a line's calls, in a word or two. */
function fateMark(row) {
  const nodes = [...row.nodes];
  const fallback = nodes.find((node) => node.fallback);
  if (fallback) return el("span.badge.fallback", targetText(fallback.target));
  if (row.owned.length > 0) {
    const families = [...new Set(row.owned.map((node) => node.family))].map(swatch);
    if (row.owned.length > 1) return [plural(row.owned.length, "kernel"), families];
    return [
      row.owned[0].kind === "kernel" ? `kernel #${row.owned[0].index}` : row.owned[0].work,
      families,
    ];
  }
  if (nodes.length > 1) return `fused into ${plural(nodes.length, "kernel")}`;
  if (nodes.length === 1)
    return nodes[0].kind === "kernel" ? `fused into #${nodes[0].index}` : `in ${nodes[0].work}`;
  if (!row.calls.length) return null;
  return row.calls.every((call) => call.fate.startsWith("folded")) ? "folded" : "no kernel";
}

/** Time if it was measured, and otherwise the work of products. */
function costColumn(model) {
  const isTimed = model.timed.length > 0;
  const valueOf = (row) => (isTimed ? row.microseconds : row.operations);
  const most = largest(model.rows, valueOf);
  const cell = (row) => {
    const cost = valueOf(row);
    const text = (isTimed ? timeText : operationsText)(cost);
    return el(
      "span.cost",
      cost > 0 && [el("span.meter", bar(cost / most)), el("span.amount", text)],
    );
  };
  return { name: isTimed ? "Time" : "Products", valueOf, cell };
}

function sourceRows(model, cost) {
  let state = {};
  return model.rows.map((row, index) => {
    if (model.rows[index - 1]?.line !== row.line - 1) state = {};
    const code = row.line
      ? colouredPython(row.text, state)
      : [el("span.keyword", shortOperator(row.call)), " ", row.text];
    const element = el(
      "div.line",
      cost.cell(row),
      model.verification && el("span.made", errorMark(worstValue(row.values))),
      el("span.line-number", row.line || ""),
      el("code", code),
      el("span.fate", fateMark(row)),
    );
    element.classList.toggle(
      "faulty",
      row.values.some((value) => value.at_fault),
    );
    return { row, element: row.calls.length ? focusable(element, row) : element };
  });
}

/** Adds a heading where the file changes, and if asked, a gap where lines are left out. */
function withFileHeadings(entries, showsGaps) {
  return entries.flatMap(({ row, element }, index) => {
    const before = entries[index - 1]?.row;
    if (before?.file !== row.file)
      return [el("div.line.file", row.file || "Calls with no known line"), element];
    const isGap = showsGaps && row.line > before.line + 1 && !/^\s*class /.test(before.text);
    return isGap ? [el("div.line.gap"), element] : [element];
  });
}

function sourceSection(model) {
  const cost = costColumn(model);
  const entries = sourceRows(model, cost);
  const list = el("div.scroller");
  const filter = Object.assign(el("input"), {
    type: "search",
    placeholder: "Filter",
    ariaLabel: "Filter",
  });
  const weights = { cost: cost.valueOf, error: (row) => largest(row.values, severity) };
  let order = "source";
  const draw = () => {
    const wanted = filter.value.toLowerCase();
    const has = (text) => text.toLowerCase().includes(wanted);
    let shown = entries.filter(
      ({ row }) =>
        has(row.text) || row.calls.some((call) => has(call.module) || has(call.operator)),
    );
    if (order !== "source") {
      shown = sortedDown(
        shown.filter(({ row }) => row.calls.length),
        ({ row }) => weights[order](row),
      );
    }
    const lines = withFileHeadings(shown, order === "source" && !wanted);
    refill(list, lines.length ? lazyRows(lines, SOURCE_ROW_HEIGHT) : el("p.empty", "No lines."));
    list.scrollTop = 0;
  };
  filter.addEventListener("input", draw);
  draw();

  const orders = { source: "In order", cost: `By ${cost.name.toLowerCase()}` };
  if (model.verification) orders.error = "By error";
  const head = el(
    "div.line.head",
    el("span.cost", cost.name),
    model.verification &&
      withTip(el("span.made", "Error"), () => [
        "The error that the line adds",
        "for its worst kernel",
      ]),
    el("span.line-number"),
    el("span.text", model.rows.some((row) => row.line) ? "Line" : "Node"),
    el("span.fate", "Became"),
  );
  const changed = model.changed_files.map((name) =>
    el(
      "p.note",
      `${name} is not as it was when the engine was built, so only the engine's own lines are shown.`,
    ),
  );
  const element = section(
    {
      id: "source",
      title: "Source",
      note: "A fused kernel counts at the line of its main call.",
      tools: [filter, choice(orders, (value) => ((order = value), draw()))],
    },
    el("div.card.listing", head, list),
    changed,
  );
  element.addEventListener("reveal", () => {
    if (!filter.value) return;
    filter.value = "";
    draw();
  });
  return element;
}
