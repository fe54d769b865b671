// Puts the sections together.

function navigation(sections) {
  const links = sections.map((each) =>
    Object.assign(el("a", each.querySelector("h2").textContent), { href: `#${each.id}` }),
  );
  return el("nav", el("div", el("span.brand", "TensorKiln"), links));
}

addEventListener("DOMContentLoaded", () => {
  const model = linkModel(JSON.parse(document.getElementById("data").textContent));
  const timeline = new Timeline(model);
  const sections = [
    dataSetSection(model),
    model.steps.length > 0 && overviewSection(model, timeline),
    sourceSection(model),
    errorsSection(model),
    slowestSection(model),
    graphSection(model),
    fallbacksSection(model),
    memorySection(model, timeline),
  ].filter(Boolean);
  document.title = visible(`${model.title} \u00b7 TensorKiln`);
  const footer = el("footer", `Made by TensorKiln ${model.version}`);
  append(document.body, [navigation(sections), el("main", summary(model), sections, footer)]);
  watchPointer(makeDetails(model));
});
