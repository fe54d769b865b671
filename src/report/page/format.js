// Numbers and names as people read them.

function threeDigits(value) {
  return value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
}

function withUnit(value, units) {
  let power = 0;
  while (power + 1 < units.length && value >= 999.5 * 1000 ** power) power += 1;
  const scaled = value / 1000 ** power;
  const digits = power === 0 && Number.isInteger(scaled) ? scaled : threeDigits(scaled);
  return `${digits}\u00a0${units[power]}`;
}

const timeText = (microseconds) => withUnit(microseconds, ["\u00b5s", "ms", "s"]);
const bytesText = (bytes) => withUnit(bytes, ["B", "kB", "MB", "GB", "TB"]);
const operationsText = (count) => withUnit(count, ["op", "kop", "Mop", "Gop", "Top", "Pop"]);
const countText = (count) => count.toLocaleString("en");
const plural = (count, noun) => `${countText(count)} ${noun}${count === 1 ? "" : "s"}`;
const percentText = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const withoutZeros = (text) => text.replace(/\.0+(?!\d)|(\.\d*[1-9])0+(?!\d)/, "$1");

/** JSON has null for an infinite error. */
const errorValue = (error) => error ?? Infinity;

function errorText(error) {
  if (errorValue(error) === Infinity) return "\u221e";
  return error === 0 ? "0" : error.toExponential(1);
}

/** "torch.nn.Conv2d.forward" is "Conv2d", "torch.Tensor.__add__" is "add", "onnx::Relu" "Relu". */
function shortOperator(operator) {
  const parts = operator.replace(/^.*::/, "").split(".");
  if (parts.length > 1 && (parts[0] === "aten" || /^(forward|default)$/.test(parts.at(-1)))) {
    return parts[0] === "aten" ? parts[1] : parts.at(-2);
  }
  return parts.at(-1).replace(/^__(.+)__$/, "$1");
}

function targetText(target) {
  const [name, release] = target.split(":");
  const names = new Map([
    ["cpu", "CPU"],
    ["cuda", "CUDA"],
    ["pytorch", "PyTorch"],
    ["tensorrt", "TensorRT"],
  ]);
  return [names.get(name) ?? name, release].join(" ").trim();
}

const sum = (items, valueOf) => items.reduce((total, item) => total + (valueOf(item) ?? 0), 0);
const largest = (items, valueOf) =>
  items.reduce((most, item) => Math.max(most, valueOf(item) ?? 0), 0);
const sortedDown = (items, valueOf) => [...items].sort((a, b) => valueOf(b) - valueOf(a) || 0);
