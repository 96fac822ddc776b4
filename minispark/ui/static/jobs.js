// The list of jobs, each with its graph, its stages' figures and its functions' lanes.

const LANES = { python: "Python", compiled: "compiled", gpu: "GPU" };
const JOBS_OPEN_AT_FIRST = 4;

const lengthOf = (job) => job.end - job.start;
const hasFailed = (job) => job.outcome === "failed";
const ORDERS = {
  "in order": (a, b) => a.id - b.id,
  "latest first": (a, b) => b.id - a.id,
  "longest first": (a, b) => lengthOf(b) - lengthOf(a),
  "failed first": (a, b) => hasFailed(b) - hasFailed(a) || b.id - a.id,
};

function jobList(run, timeline) {
  if (!run.jobs.length) return null;
  // Of many jobs, those that matter are open: any that run or have failed, and then the longest.
  const urgency = (job) => ["unfinished", "failed", "running"].indexOf(job.outcome);
  const ranked = [...run.jobs].sort((a, b) => urgency(b) - urgency(a) || lengthOf(b) - lengthOf(a));
  const open = new Set(ranked.slice(0, JOBS_OPEN_AT_FIRST));
  const ofMany = firstSeen.live ? "latest first" : "longest first";
  const order = choices.get("order") ?? (run.jobs.length > 20 ? ofMany : "in order");
  const buttons = Object.keys(ORDERS)
    .filter((name) => name !== "failed first" || run.jobs.some(hasFailed))
    .map((name) => {
      const element = button(name, () => choose("order", name));
      element.ariaPressed = name === order;
      return keyed(name, element);
    });
  const cards = (jobs) => jobs.map((job) => jobCard(run, job, open.has(job), timeline));
  return [
    h("div.heading", h("h2", "Jobs"), run.jobs.length > JOBS_OPEN_AT_FIRST && buttons),
    paged("jobs", [...run.jobs].sort(ORDERS[order]), 20, cards),
  ];
}

// The stages that are running, which may be far down the list of jobs.
function runningNow(run) {
  const rows = run.jobs.flatMap((job) =>
    job.stages
      .filter(({ state }) => state === "running")
      .map((stage) => keyed(`${job.id} ${stage.id}`, runningStage(run, job, stage))),
  );
  return rows.length > 0 && [heading("Running now"), h("ul.card", rows)];
}

function runningStage(run, job, stage) {
  const slow = stage.straggler;
  return h(
    "li",
    h("b", `Job ${job.id}, stage ${stage.id} at ${run.outlines[stage.id].site}`),
    " ",
    h("span.quiet", taskCount(stage)),
    progressBar(stage),
    slow &&
      h(
        "p.alarm",
        prose(
          `Partition ${slow.partition} has been running for ${duration(slow.seconds)} on ` +
            `executor ${slow.executor}. The median task took ${duration(stage.median)}.`,
        ),
      ),
  );
}

function jobCard(run, job, isOpen, timeline) {
  const isReused =
    job.outcome === "succeeded" &&
    job.reuse?.tasks &&
    !job.stages.some((stage) => stage.outcomes.done);
  const summary = [
    h("span.quiet", `Job ${job.id}`),
    h(
      "span.label",
      h("b", `${job.action} at ${job.site}`),
      job.description && h("span", job.description),
    ),
    h(
      "span.quiet",
      duration(job.end - job.start),
      job.reuse?.tasks > 0 && ` · saved ${duration(job.reuse.seconds)}`,
    ),
    pill(isReused ? "reused" : job.outcome),
  ];
  const zoom = () => {
    timeline.zoomTo([job.start, job.end]);
    byId("timeline").scrollIntoView({ block: "nearest" });
  };
  const details = (stages) => [
    graph(run, job, stages),
    stageTable(run, stages),
    laneTable(run, stages),
  ];
  return folding("card.job", `job ${job.id}`, isOpen, summary, () =>
    h(
      "div.body",
      job.stages.length
        ? paged(`stages ${job.id}`, job.stages, 60, details)
        : [sourceLine(job.source), h("p.quiet", "It failed before it could be planned.")],
      job.stages.some(hasRun) && button("Show in the timeline", zoom),
    ),
  );
}

function stageTable(run, stages) {
  const rows = stages.filter(hasRun).map((stage) => {
    const { metrics, skew, isSkewed } = stage;
    const skewText = h(
      isSkewed ? "span.alarm" : "span",
      orDash((ratio) => `${ratio.toFixed(1)}×`, skew),
    );
    return [
      [swatch(stageColour(run, stage)), stage.id],
      h("span.unbroken", taskCount(stage)),
      duration(stage.seconds),
      orDash(size, metrics.input_bytes),
      orDash(number, stage.rowsRead),
      orDash(number, metrics.rows_compiled),
      orDash(number, metrics.rows_interpreted),
      orDash(number, metrics.rows_written),
      orDash(size, metrics.shuffle_bytes),
      h(metrics.spilled_bytes ? "span.alarm" : "span", orDash(size, metrics.spilled_bytes)),
      skewText,
      orDash((time) => `${duration(time)}, partition ${stage.slowestPartition}`, stage.slowest),
    ];
  });
  const columns = [
    "Stage",
    "Tasks",
    "#Time",
    "#Input",
    "#Rows fetched",
    "#Rows compiled",
    "#Rows in Python",
    "#Rows out",
    "#Shuffle",
    "#Spill",
    "#Skew",
    "#Slowest task",
  ];
  return rows.length > 0 && [h("h3", "Stages"), table(columns, rows)];
}

function laneTable(run, stages) {
  // The rounds of a loop use the same functions.
  const uses = new Map();
  const times = new Map();
  for (const { id, pythonSeconds } of stages.filter(hasRun)) {
    for (const lane of run.outlines[id].lanes) {
      const key = JSON.stringify(lane);
      uses.set(key, [...(uses.get(key) ?? []), id]);
    }
    for (const [name, seconds] of pythonSeconds) times.set(name, (times.get(name) ?? 0) + seconds);
  }
  const rows = [...uses].map(([key, ids]) => {
    const [name, lane, reason] = JSON.parse(key);
    const [cause, ...remedy] = reason.split("; ");
    const where = ids.slice(0, 3).join(", ") + (ids.length > 3 ? "…" : "");
    return [
      where,
      h("code", name),
      pill(lane, Object.hasOwn(LANES, lane) ? LANES[lane] : lane),
      orDash(duration, lane === "python" && times.get(name)),
      h(
        "div.reason",
        cause || h("span.quiet", lane === "python" ? "–" : "nothing in it needs Python"),
        remedy.length > 0 && h("div.quiet", remedy.join("; ")),
      ),
    ];
  });
  const columns = ["Stage", "Function", "Lane", "#CPU time", "Reason"];
  return rows.length > 0 && [h("h3", "Functions"), table(columns, rows)];
}
