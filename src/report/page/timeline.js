// The horizontal axis that the overview and the memory chart share: the steps in their order.

class Timeline {
  constructor(model) {
    this.model = model;
    this.listeners = [];
    [this.first, this.end] = [0, model.steps.length];
    this.scaleBy(model.microseconds > 0 ? "time" : "order");
  }

  /** A step that was not timed gets the mean width. */
  scaleBy(scale) {
    const { steps, microseconds, timed } = this.model;
    this.scale = scale;
    this.starts = [0];
    for (const step of steps) {
      const width = scale === "time" ? (step.microseconds ?? microseconds / timed.length) : 1;
      this.starts.push(this.starts.at(-1) + width);
    }
    this.zoom(this.first, this.end);
  }

  zoom(first = 0, end = this.model.steps.length) {
    [this.first, this.end] = [first, end];
    for (const listener of this.listeners) listener();
  }

  /** Calls it now, and after every change. */
  draws(listener) {
    this.listeners.push(listener);
    listener();
  }

  get steps() {
    return this.model.steps.slice(this.first, this.end);
  }

  /** Where a step of those in view starts, from 0 to 1. */
  x(step) {
    const { starts, first, end } = this;
    const start = starts[Math.max(first, Math.min(first + step, end))];
    return (start - starts[first]) / (starts[end] - starts[first] || 1);
  }

  stepAt(x) {
    let step = 0;
    while (this.first + step + 1 < this.end && this.x(step + 1) <= x) step += 1;
    return step;
  }

  place(element, first, end) {
    const [left, right] = [this.x(first), this.x(end)];
    return styled(element, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
  }

  /** Lets a drag across the element zoom in. */
  zoomable(area) {
    const brush = el("div.brush");
    const xOf = ({ clientX }) => {
      const box = area.getBoundingClientRect();
      return Math.max(0, Math.min(1, (clientX - box.left) / box.width));
    };
    area.addEventListener("pointerdown", (down) => {
      const dragging = new AbortController();
      const span = (event) => [xOf(down), xOf(event)].sort((a, b) => a - b);
      const move = (event) => {
        if (Math.abs(event.clientX - down.clientX) < 6) return brush.remove();
        const [left, right] = span(event);
        area.append(styled(brush, { left: `${100 * left}%`, width: `${100 * (right - left)}%` }));
      };
      const finish = (event) => {
        dragging.abort();
        if (!brush.isConnected) return;
        brush.remove();
        const [first, last] = span(event).map((x) => this.first + this.stepAt(x));
        if (event.type === "pointerup") this.zoom(first, last + 1);
      };
      const options = { signal: dragging.signal };
      document.addEventListener("pointermove", move, options);
      document.addEventListener("pointerup", finish, options);
      document.addEventListener("pointercancel", finish, options);
    });
    return area;
  }

  /** Marks the time spent in kernels so far, or else the number of steps. */
  ruler() {
    const ruler = el("div.ruler");
    this.draws(() => {
      const isTime = this.scale === "time";
      const amountOf = (step) => (isTime ? (step.microseconds ?? 0) : 1);
      const stride = roundStep(Math.max(sum(this.steps, amountOf) / 8, isTime ? 0.01 : 1));
      let before = sum(this.model.steps.slice(0, this.first), amountOf);
      let tick = Math.ceil(before / stride);
      const marks = [];
      this.steps.forEach((step, index) => {
        const [left, right, amount] = [this.x(index), this.x(index + 1), amountOf(step)];
        for (; tick * stride < before + amount; tick += 1) {
          const at = tick * stride;
          const x = left + ((right - left) * (at - before)) / amount;
          const text = isTime ? withoutZeros(timeText(at)) : countText(at);
          if (x < 0.95 && text !== marks.at(-1)?.textContent)
            marks.push(styled(el("span", text), { left: `${100 * x}%` }));
        }
        before += amount;
      });
      refill(ruler, marks);
    });
    return ruler;
  }

  /** A button that shows while it is zoomed in. */
  resetButton() {
    const reset = button("Show all", () => this.zoom(), "button.plain");
    this.draws(() => (reset.hidden = this.end - this.first === this.model.steps.length));
    return reset;
  }
}
