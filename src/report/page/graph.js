// The kernels from top to bottom, each with the calls fused into it, and the data between them.

const GRAPH_ROW_HEIGHT = 32;

/** By node, a lane that is its own until its last reader. That reader may carry on in it. */
function assignLanes(nodes) {
  const lastRead = nodes.map((node) => node.id);
  for (const node of nodes) for (const source of node.reads) lastRead[source.id] = node.id;
  const busyUntil = [];
  return nodes.map((node) => {
    let lane = busyUntil.findIndex((id) => id <= node.id);
    if (lane < 0) lane = busyUntil.length;
    busyUntil[lane] = lastRead[node.id];
    return lane;
  });
}

/** `rowOf` is by node. */
function wires(nodes, rowOf, rowCount) {
  const lanes = assignLanes(nodes);
  const laneCount = largest(lanes, (lane) => lane) + 1;
  const spacing = Math.min(16, 160 / laneCount);
  const x = (node) => (20 + spacing * lanes[node.id]).toFixed(1);
  const y = (node) => GRAPH_ROW_HEIGHT * (rowOf[node.id] + 0.5);
  const wire = (from, to) => {
    const [turn, middle] = [y(to) - GRAPH_ROW_HEIGHT * 0.8, y(to) - GRAPH_ROW_HEIGHT * 0.3];
    return `M${x(from)} ${y(from)}V${turn}C${x(from)} ${middle} ${x(to)} ${middle - 4} ${x(to)} ${y(to)}`;
  };
  const width = Math.ceil(36 + spacing * (laneCount - 1));
  const path = nodes.flatMap((node) => node.reads.map((source) => wire(source, node))).join("");
  const picture = svg(
    "svg",
    { class: "wires", width, height: GRAPH_ROW_HEIGHT * rowCount, "aria-hidden": true },
    svg("path", { d: path }),
    nodes.map((node) => svg("circle", { class: node.family, cx: x(node), cy: y(node), r: 4.5 })),
  );
  return { picture, width };
}

function graphLabel(node) {
  if (node.family === "port") return node.kind;
  const isNamedElsewhere = node.kind === "kernel" || node.work === node.target;
  return isNamedElsewhere ? whereText(node) : `${node.work} ${whereText(node)}`;
}

function graphRow(model, node, slowest) {
  const time = node.microseconds !== undefined && [
    el("span.meter", bar(node.microseconds / slowest)),
    el("span.amount", timeText(node.microseconds)),
  ];
  const row = el(
    "div.step",
    el("span.index", node.kind === "kernel" && `#${node.index}`),
    styled(el("span.fused", capsule(node)), { paddingLeft: `${16 * node.depth}px` }),
    el("span.where", graphLabel(node)),
    el("span.result", node.result),
    model.timed.length > 0 && el("span.cost", time),
  );
  row.classList.toggle("fallback", node.fallback);
  return focusable(row, node);
}

function graphSection(model) {
  const slowest = largest(model.timed, (kernel) => kernel.microseconds);
  const isSplit = new Set(model.steps.map((step) => step.target)).size > 1;
  const [rows, rowOf] = [[], []];
  let target = "";
  for (const node of model.nodes) {
    if (isSplit && node.target && node.target !== target) {
      target = node.target;
      rows.push(
        el(`div.step.boundary${node.fallback ? ".fallback" : ""}`, `On ${targetText(target)}`),
      );
    }
    rowOf.push(rows.length);
    rows.push(graphRow(model, node, slowest));
  }
  const { picture, width } = wires(model.nodes, rowOf, rows.length);
  const list = el("div.scroller", lazyRows(rows, GRAPH_ROW_HEIGHT), picture);
  list.style.setProperty("--wires", `${width}px`);
  return section(
    {
      id: "graph",
      title: "Graph",
      note: "Each capsule is one kernel, made of the calls that were fused into it.",
    },
    el("div.card", list),
  );
}
