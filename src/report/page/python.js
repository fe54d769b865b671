// Colours for Python's source.

const PYTHON_TOKEN = new RegExp(
  [
    /(?<comment>#.*)/,
    /(?<opening>"""|''')/,
    /(?<literal>"[^"]*"|'[^']*'|\b\d[\w.]*|\b(?:None|True|False)\b)/,
    /(?<keyword>\b(?:and|as|assert|class|def|elif|else|except|for|if|in|is|lambda|not|or|raise|return|try|while|with|yield)\b)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
);

/** `state.quotes` carries a string that is still open from one line to the next. */
function colouredPython(line, state) {
  const longest = 400;
  const pieces = [];
  let rest = line.slice(0, longest);
  while (rest) {
    if (state.quotes) {
      const end = rest.indexOf(state.quotes);
      const length = end < 0 ? rest.length : end + state.quotes.length;
      pieces.push(el("span.comment", rest.slice(0, length)));
      rest = rest.slice(length);
      if (end >= 0) state.quotes = "";
      continue;
    }
    const match = PYTHON_TOKEN.exec(rest);
    if (!match) break;
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    if (kind === "opening") state.quotes = match[0];
    pieces.push(
      rest.slice(0, match.index),
      el(`span.${state.quotes ? "comment" : kind}`, match[0]),
    );
    rest = rest.slice(match.index + match[0].length);
  }
  return [pieces, rest + line.slice(longest)];
}
