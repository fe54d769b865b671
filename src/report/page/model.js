// The page's data, with its indices turned into references, and what follows from it.

/** The kinds of work that have a colour. */
const FAMILIES = {
  conv: "Convolution",
  matmul: "Matmul",
  attention: "Attention",
  reduce: "Norm, pool, reduction",
  other: "Elementwise, movement",
  host: "Other runtime, control flow",
};

function familyOf(node) {
  if (node.kind === "input" || node.kind === "output") return "port";
  if (node.kind !== "kernel") return "host";
  if (["conv", "matmul", "attention"].includes(node.op)) return node.op;
  return ["normalize", "pool", "reduce", "scan"].includes(node.op) ? "reduce" : "other";
}

/** A kernel's error counts where its time does, unless it has a call like the one `verify` blames. */
function linkVerification(verification, rows, kernels) {
  const { operators: values, first_divergence: blamed, first_non_finite: lost } = verification;
  const byIndex = new Map(kernels.map((kernel) => [kernel.index, kernel]));
  for (const call of [...values, blamed, lost]) if (call) call.row = rows[call.row];
  const firstFault = values.find((value) => value.at_fault);
  const isLikeBlamed = (call) =>
    call.operator === blamed?.operator && (call.row === blamed.row || !call.row.line);
  for (const value of values) {
    value.node = byIndex.get(parseInt(value.kernel));
    const isBlamed = value === firstFault && blamed?.row;
    const suspect = isBlamed ? blamed : value.at_fault && value.node?.calls.find(isLikeBlamed);
    const call = suspect || value.node?.main || value;
    Object.assign(value, { operator: call.operator, module: call.module, row: call.row });
    value.ratio = value.made === 0 ? 0 : errorValue(value.made) / (value.tolerance ?? 1e300);
    value.row?.values.push(value);
    value.node?.values.push(value);
  }
}

function linkModel(data) {
  const { rows, calls, nodes, partitions, verification } = data;
  for (const row of rows) {
    Object.assign(row, { file: data.files[row.file], calls: [], nodes: new Set(), values: [] });
    Object.assign(row, { owned: [], microseconds: 0, operations: 0 });
  }
  for (const call of calls) {
    call.row = rows[call.row];
    call.row.calls.push(call);
  }
  nodes.forEach((node, id) => {
    // The first call is the one that the others were fused into, and its line gets the time.
    node.main = calls[node.calls[0]];
    node.calls = [...node.calls].sort((a, b) => a - b).map((index) => calls[index]);
    node.reads = node.reads.map((index) => nodes[index]);
    Object.assign(node, { id, family: familyOf(node), values: [] });
    for (const call of node.calls) call.row.nodes.add(node);
    if (!node.main) return;
    node.main.row.owned.push(node);
    node.main.row.microseconds += node.microseconds ?? 0;
    node.main.row.operations += node.operations ?? 0;
  });
  for (const partition of partitions) partition.calls = partition.calls.map((i) => calls[i]);

  const kernels = nodes.filter((node) => node.kind === "kernel");
  if (verification) linkVerification(verification, rows, kernels);
  const timed = kernels.filter((kernel) => kernel.microseconds !== undefined);
  return {
    ...data,
    title: data.title || data.files.find((name) => name) || "Model",
    kernels,
    timed,
    steps: nodes.filter((node) => node.family !== "port"),
    fallbacks: partitions.filter((partition) => partition.reason),
    microseconds: sum(timed, (kernel) => kernel.microseconds),
    operations: sum(kernels, (kernel) => kernel.operations),
  };
}

/** Of the compared values, the one that is nearest to its tolerance, or furthest beyond it. */
const worstValue = (values) => sortedDown(values, severity)[0];
const severity = (value) => (value.at_fault ? Infinity : value.ratio);

function placeText(row) {
  if (!row) return "";
  return row.line ? `${row.file}:${row.line}` : row.file;
}

/** Where a node comes from, as briefly as it can be told from others. */
function whereText(node) {
  return node.main ? node.main.module || placeText(node.main.row) : "";
}

function nodeTitle(node) {
  return node.kind === "kernel" ? `#${node.index} ${node.work}` : node.work;
}

const timeAtLimit = (kernel) => Math.max(kernel.compute_microseconds, kernel.memory_microseconds);

/** Consecutive items that have the same key, as {key, first, end}. */
function runsOf(items, keyOf) {
  const runs = [];
  items.forEach((item, index) => {
    const key = keyOf(item);
    if (runs.length && runs.at(-1).key === key) runs.at(-1).end = index + 1;
    else runs.push({ key, first: index, end: index + 1 });
  });
  return runs;
}
