// A job's stages as boxes, with the user's lines in them and arrows for the rows between them.

const STATES = { kept: "from an earlier job" };

function graph(run, job, stages) {
  const boxes = new Map(stages.map((stage) => [stage.id, stageBox(run, job, stage)]));
  const parentsOf = (id) =>
    run.outlines[id].parents.filter((parent) => parent < id && boxes.has(parent));
  // A stage stands as near the result as its readers allow. Readers have the higher ids.
  const distances = new Map();
  const columns = [];
  for (const { id } of [...stages].reverse()) {
    const distance = distances.get(id) ?? 0;
    (columns[distance] ??= []).unshift(boxes.get(id));
    for (const parent of parentsOf(id))
      distances.set(parent, Math.max(distances.get(parent) ?? 0, distance + 1));
  }
  for (const [id, box] of boxes) keyed(id, box).dataset.parents = JSON.stringify(parentsOf(id));
  const element = h(
    "div.graph",
    byId("edges").content.firstChild.cloneNode(true),
    columns.reverse().map((column) => h("div.column", column)),
  );
  const cue = `${counted(stages.length, "stage")}: scroll sideways for the rest →`;
  return [h("div.scrolls", element), h("p.quiet.cue", cue)];
}

// The arrows depend on the layout, so they are drawn once the boxes are in the document.
function drawArrows() {
  for (const element of document.querySelectorAll(".graph")) {
    const boxes = [...element.querySelectorAll(".stage")];
    const box = new Map(boxes.map((each) => [Number(each.dataset.key), each]));
    const arrows = boxes.flatMap((to) =>
      JSON.parse(to.dataset.parents).map((parent) => arrow(box.get(parent), to)),
    );
    element.querySelector("path").setAttribute("d", arrows.join(" "));
    const frame = element.parentNode;
    frame.nextSibling.hidden = frame.scrollWidth <= frame.clientWidth;
  }
}

function arrow(from, to) {
  const [x0, y0] = [from.offsetLeft + from.offsetWidth, from.offsetTop + from.offsetHeight / 2];
  const [x1, y1] = [to.offsetLeft - 2, to.offsetTop + to.offsetHeight / 2];
  const head = `M${x1 - 6} ${y1 - 4}l6 4l-6 4`;
  if (x1 - x0 < 100)
    return `M${x0} ${y0}C${x0 + 20} ${y0} ${x1 - 26} ${y1} ${x1 - 6} ${y1}H${x1}${head}`;
  // It goes over the columns in between.
  return `M${x0} ${y0}q12 0 12 -8V14q0 -7 8 -7H${x1 - 26}q8 0 8 7V${y1 - 8}q0 8 8 8H${x1}${head}`;
}

function stageBox(run, job, stage) {
  const outline = run.outlines[stage.id];
  const isLast = outline.endsIn === "result";
  const ending = isLast
    ? [job.action, job.site, job.source]
    : [outline.endsIn, outline.site, outline.source];
  const lines = [];
  for (const [what, site, source] of [...outline.steps, ending]) {
    if (lines.at(-1)?.site === site) lines.at(-1).steps.push(what);
    else lines.push({ site, source, steps: [what] });
  }
  const written = stage.metrics.shuffle_bytes;
  return h(
    `div.stage${hasRun(stage) ? "" : ".idle"}${stage.state === "failed" ? ".failed" : ""}`,
    h(
      "div.top",
      swatch(stageColour(run, stage)),
      h("b", `Stage ${stage.id}`),
      pill(stage.state, STATES[stage.state]),
    ),
    h(
      "ul",
      lines.map(({ site, source, steps }) =>
        h(
          "li",
          h("div.quiet", [site, steps.join(" → ")].filter(Boolean).join(" · ")),
          source && sourceLine(source),
        ),
      ),
    ),
    stage.progress && progressBar(stage),
    hasRun(stage) &&
      h(
        "p.quiet",
        [taskCount(stage), duration(stage.seconds), written && `wrote ${size(written)}`]
          .filter(Boolean)
          .join(" · "),
      ),
  );
}

function progressBar({ id, progress: [done, total] }) {
  const bar = h("progress");
  Object.assign(bar, { max: total || 1, value: done, ariaLabel: `Stage ${id}` });
  return bar;
}

function stageColour(run, stage) {
  return stage.state === "reused" ? "reused" : colourOf(run, stage.id);
}

function taskCount({ outcomes: { done = 0, failed, running }, reuse, progress }) {
  if (progress) {
    const rest = Object.entries({ running, failed }).filter(([, count]) => count);
    const share = `${number(progress[0])} of ${counted(progress[1], "task")}`;
    return [share, ...rest.map(([word, count]) => `${number(count)} ${word}`)].join(", ");
  }
  const others = Object.entries({ reused: reuse?.tasks, failed, running }).filter(
    ([, count]) => count,
  );
  if (!others.length) return counted(done, "task");
  return [["done", done], ...others]
    .filter(([, count]) => count)
    .map(([word, count]) => `${number(count)} ${word}`)
    .join(", ");
}
