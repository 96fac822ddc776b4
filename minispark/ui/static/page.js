// Fills the page from a run's data.

const timeline = new Timeline();
const firstSeen = JSON.parse(byId("data").textContent);
let shownRun;

function show(run) {
  shownRun = run;
  render();
  timeline.show(run);
}

function render() {
  const run = shownRun;
  const started = new Date(run.started * 1000).toLocaleString([], {
    dateStyle: "medium",
    timeStyle: "medium",
  });
  const about = [
    run.master,
    counted(run.mostExecutors, "executor"),
    `started ${started}`,
    `minispark ${run.version}`,
  ];
  patch(byId("name"), run.name);
  patch(byId("state"), pill(run.state, run.live ? `live · ${run.state}` : run.state));
  patch(byId("about"), about.join(" · "));
  patch(
    byId("notices"),
    run.notices.map((notice) => h("p.notice", notice)),
  );
  patch(byId("spending"), h("h2", "Where the time went"), h("p", prose(run.account)), shares(run));
  patch(byId("advice"), h("h2", "What would help"), advice(run));
  patch(byId("totals"), totals(run));
  patch(byId("running"), runningNow(run));
  patch(byId("failures"), failures(run));
  patch(byId("jobs"), jobList(run, timeline));
  patch(byId("reuse"), heading("Reuse"), h("div.card", reuse(run)));
  patch(byId("gpu"), heading("GPU queue"), h("div.card", gpuQueue(run)));
  drawArrows();
}

function shares({ spent }) {
  const parts = spent.stages
    .slice(0, COLOURS)
    .map(([title, seconds], at) => [`stage-${at}`, title, seconds]);
  parts.push(
    ["stage-other", "other stages", sum(spent.stages.slice(COLOURS).map(([, seconds]) => seconds))],
    ["in-jobs", "in jobs, with no task running", spent.inJobs],
    ["between", "between jobs", spent.between],
  );
  const whole = sum(parts.map(([, , seconds]) => seconds));
  const shown = parts.filter(([, , seconds]) => seconds > whole / 100);
  const bars = shown.map(([colour, , seconds]) => {
    const bar = painted("span", colour);
    bar.style.flex = (100 * seconds) / whole;
    return bar;
  });
  const legend = shown.map(([colour, title, seconds]) =>
    h("li", swatch(colour), `${title}: ${duration(seconds)}`),
  );
  return whole > 0 && [h("div.shares", bars), h("ul.legend", legend)];
}

function advice(run) {
  if (!run.hints.length) return h("p.quiet", "Nothing stands out.");
  return h(
    "ul",
    run.hints.map(([finding, remedy]) => h("li", prose(finding), " ", h("span.quiet", remedy))),
  );
}

function totals(run) {
  const { metrics, outcomes } = run;
  const figures = {
    "Tasks run": number(outcomes.done ?? 0),
    "Tasks reused": number(run.reused[0]),
    "Tasks failed": number(outcomes.failed ?? 0),
    Input: orDash(size, metrics.input_bytes),
    Shuffle: orDash(size, metrics.shuffle_bytes),
    Spill: orDash(size, metrics.spilled_bytes),
  };
  if (metrics.transport_bytes) figures["Between hosts"] = size(metrics.transport_bytes);
  return Object.entries(figures).map(([name, value]) =>
    h("div.card", h("dt", name), h("dd", value)),
  );
}

function failures(run) {
  const cards = run.failures.map(({ what, text, ended }, at) =>
    folding(
      `card.failure${ended ? ".ended" : ""}`,
      `failure ${what} ${text}`,
      at < 3,
      h("b", what),
      () => h("pre", text),
    ),
  );
  const more =
    run.moreFailures > 0 && h("p.quiet", `The event log has ${number(run.moreFailures)} more.`);
  return cards.length > 0 && [heading("Failures"), cards, more];
}

function reuse(run) {
  if (!run.reusing)
    return h(
      "p.quiet",
      "Reuse is off. Set reuse to a folder, and later runs pay only for new data.",
    );
  const rows = [];
  const add = (what, { tasks, seconds, reason }) =>
    rows.push([what, number(tasks), orDash(duration, seconds), reason ?? ""]);
  for (const job of run.jobs) {
    if (job.reuse) add(h("b", `Job ${job.id}, ${job.action} at ${job.site}`), job.reuse);
    for (const stage of job.stages.filter((each) => each.reuse)) {
      add(`Stage ${stage.id} at ${run.outlines[stage.id].site}`, stage.reuse);
    }
  }
  const [tasks, seconds] = run.reused;
  const columns = ["What", "#Tasks reused", "#Time saved", "Why the rest was computed"];
  return [
    h(
      "p",
      tasks
        ? `${counted(tasks, "task")} came from the store, and took ${duration(seconds)} when first run.`
        : "Nothing came from the store.",
    ),
    rows.length > 0 && paged("reuse", rows, 20, (some) => table(columns, some)),
  ];
}

function gpuQueue(run) {
  const stages = run.jobs
    .flatMap((job) => job.stages)
    .filter(({ metrics }) => Object.keys(metrics).some((name) => name.startsWith("gpu_")));
  if (!stages.length) return h("p.quiet", "No task used the GPU queue.");
  const time = (microseconds) => duration((microseconds ?? 0) / 1e6);
  const rows = stages.map(({ id, metrics }) => [
    `${id} at ${run.outlines[id].site}`,
    orDash(number, metrics.gpu_batches),
    orDash(number, metrics.gpu_rows),
    time(metrics.gpu_wait_us),
    time(metrics.gpu_service_us),
    orDash(number, metrics.gpu_turned_away),
    orDash(number, metrics.gpu_halvings),
  ]);
  const columns = [
    "Stage",
    "#Batches",
    "#Rows",
    "#Waited",
    "#Served",
    "#Turned away",
    "#Halved to fit",
  ];
  return [
    h(
      "p",
      `Tasks waited ${time(run.metrics.gpu_wait_us)} in the queue, and were served for ${time(run.metrics.gpu_service_us)}.`,
      !run.metrics.gpu_batches && " No batch ran on a GPU: the queue stood before the CPU.",
    ),
    paged("gpu", rows, 20, (some) => table(columns, some)),
  ];
}

show(firstSeen);
addEventListener("resize", drawArrows);
if (firstSeen.live) new Follower(firstSeen, show);
