// A row of tasks for each executor, on a canvas, which stays quick with very many tasks.

class Timeline {
  static AXIS = 22;

  constructor() {
    this.canvas = document.querySelector("#timeline canvas");
    this.zoom = this.drag = this.picked = null;
    this.canvas.addEventListener("pointerdown", (event) => {
      this.drag = [event.offsetX, event.offsetX];
      this.canvas.setPointerCapture(event.pointerId);
    });
    this.canvas.addEventListener("pointermove", (event) => this.onMove(event));
    this.canvas.addEventListener("pointerup", (event) => this.onRelease(event));
    this.canvas.addEventListener("pointercancel", () => this.zoomTo(this.zoom));
    // A finger leaves as soon as it has tapped.
    this.canvas.addEventListener("pointerleave", (e) => e.pointerType === "touch" || this.pick(null));
    this.canvas.addEventListener("keydown", (event) => this.onKey(event));
    this.canvas.addEventListener("blur", () => this.pick(null));
    this.canvas.addEventListener("dblclick", () => this.zoomTo(null));
    byId("whole").addEventListener("click", () => {
      this.zoomTo(null);
      this.canvas.focus(); // The button has gone.
    });
    addEventListener("resize", () => this.draw());
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  show(run) {
    this.run = run;
    const hasHosts = new Set(run.executors.map(([host]) => host)).size > 1;
    const rows = new Map();
    for (const [host, executor] of run.executors) {
      rows.set(executor, {
        name: `${hasHosts ? `host ${host} · ` : ""}executor ${executor}`,
        index: rows.size,
        tasks: [],
      });
    }
    for (const [executor, start, end, outcome, stage, partition, count] of run.tasks) {
      const colour = ["done", "running"].includes(outcome) ? colourOf(run, stage) : outcome;
      const row = rows.get(executor);
      row.tasks.push({ row, start, end, outcome, stage, partition, count, colour });
    }
    this.rows = [...rows.values()];
    const { picked } = this;
    const again = this.rows.find((row) => row.name === picked?.row.name)?.tasks;
    this.picked = again?.find((task) => task.start === picked.start) ?? null;
    this.rowHeight = Math.max(3, Math.min(26, Math.floor(560 / (this.rows.length || 1))));
    this.left = hasHosts ? 140 : 84;
    const label = `${counted(run.tasks.length, "task")} on ${counted(this.rows.length, "executor")}`;
    this.canvas.setAttribute("aria-label", label);
    const key = run.spent.stages.slice(0, COLOURS).map(([title], at) => [`stage-${at}`, title]);
    if (run.spent.stages.length > COLOURS) key.push(["stage-other", "other stages"]);
    const special = {
      reused: "read from the reuse store",
      failed: "failed",
      abandoned: "no longer wanted",
    };
    key.push(...Object.entries(special).filter(([outcome]) => run.outcomes[outcome]));
    patch(
      byId("key"),
      key.map(([colour, text]) => h("li", swatch(colour), text)),
    );
    if (!run.tasks.length)
      patch(byId("key"), h("li", run.reused[0] ? "No task had to run." : "No task has run."));
    this.canvas.hidden = byId("how").hidden = !run.tasks.length;
    this.draw();
  }

  zoomTo(range) {
    this.zoom = range;
    this.drag = null;
    byId("whole").hidden = !range;
    this.draw();
  }

  draw() {
    if (this.canvas.hidden) return;
    const { canvas, rows, rowHeight, left } = this;
    const height = rows.length * rowHeight + Timeline.AXIS;
    canvas.style.height = `${height}px`;
    const width = canvas.clientWidth;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    const known = {};
    const use = (colour) =>
      (pen.fillStyle = known[colour] ??= style.getPropertyValue(`--${colour}`));
    const [from, to] = this.zoom ?? this.run.span;
    this.from = from;
    this.scale = Math.max(width - left, 1) / Math.max(to - from, 1e-5);
    pen.font = `12px ${style.fontFamily}`;
    pen.textBaseline = "middle";
    this.drawAxis(pen, use, to, width, height);

    const gap = rowHeight > 8 ? 2 : 0.5;
    rows.forEach((row, index) => {
      const top = index * rowHeight;
      use("quiet");
      if (index % Math.ceil(14 / rowHeight) === 0)
        pen.fillText(row.name, 0, top + Math.max(rowHeight / 2, 6));
      // Failures go on top, so that no neighbour in the same pixel hides one.
      for (const task of [
        ...row.tasks,
        ...row.tasks.filter(({ outcome }) => outcome === "failed"),
      ]) {
        if (task.end < from || task.start > to) continue;
        const x = Math.max(this.x(task.start), left);
        const length = Math.min(this.x(task.end), width) - x;
        use(task.colour);
        pen.globalAlpha = task.outcome === "running" ? 0.5 : 1;
        const least = task.outcome === "failed" ? 3 : 1;
        pen.fillRect(
          Math.min(x, width - least),
          top + gap,
          length > 4 ? length - 1 : Math.max(length, least),
          rowHeight - 2 * gap,
        );
      }
      pen.globalAlpha = 1;
    });
    if (this.drag) {
      use("accent");
      pen.globalAlpha = 0.2;
      pen.fillRect(this.drag[0], 0, this.drag[1] - this.drag[0], height - Timeline.AXIS);
    }
    this.pick(this.picked);
  }

  drawAxis(pen, use, to, width, height) {
    const origin = this.run.span[0];
    const least = 90 / this.scale;
    const magnitude = 10 ** Math.floor(Math.log10(least));
    const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= least);
    const [unit, factor] = to - origin < 1 ? ["ms", 1000] : ["s", 1];
    const digits = Math.min(9, Math.max(0, -Math.floor(Math.log10(step * factor) + 1e-9)));
    const first = Math.max(0, Math.ceil((this.from - origin) / step));
    for (let tick = first; tick < first + 100 && origin + tick * step <= to; tick++) {
      const x = Math.round(this.x(origin + tick * step));
      use("line");
      pen.fillRect(x, 0, 1, height - 4);
      use("quiet");
      const text = `${(tick * step * factor).toFixed(digits)} ${unit}`;
      if (x + 5 + pen.measureText(text).width < width) pen.fillText(text, x + 5, height - 9);
    }
  }

  x(time) {
    return this.left + (time - this.from) * this.scale;
  }

  time(x) {
    return this.from + (Math.max(x, this.left) - this.left) / this.scale;
  }

  taskAt({ offsetX: x, offsetY: y }, slack) {
    const row = x >= this.left ? this.rows[Math.floor(y / this.rowHeight)] : null;
    const within = (margin) =>
      row?.tasks.find((t) => this.x(t.start) - margin <= x && x <= this.x(t.end) + margin);
    return within(0) ?? within(slack) ?? null;
  }

  // Outlines a task and shows its details.
  pick(task) {
    const [tip, outline] = [byId("tip"), byId("picked")];
    this.picked = task;
    tip.hidden = outline.hidden = !task;
    if (!task) return;
    const site = this.run.outlines[task.stage]?.site;
    const rows = task.count ? `, ${counted(task.count, "row")}` : "";
    patch(
      tip,
      `Stage ${task.stage}${site ? ` at ${site}` : ""}, partition ${task.partition}\n`,
      `${task.outcome}, ${duration(task.end - task.start)}${rows}, on ${task.row.name}`,
    );
    const { offsetLeft, offsetTop, clientWidth } = this.canvas;
    const within = (x) => Math.max(this.left, Math.min(x, clientWidth));
    const [from, to] = [task.start, task.end].map((time) => within(this.x(time)));
    const top = offsetTop + task.row.index * this.rowHeight;
    outline.style.cssText =
      `left: ${offsetLeft + from}px; top: ${top}px; ` +
      `width: ${to - from}px; height: ${this.rowHeight}px`;
    tip.style.left = `${offsetLeft + Math.max(0, Math.min(from, clientWidth - tip.offsetWidth))}px`;
    tip.style.top = `${top + this.rowHeight + 6}px`;
  }

  onMove(event) {
    if (!this.drag) return this.pick(this.taskAt(event, 2));
    this.drag[1] = event.offsetX;
    this.picked = null;
    this.draw();
  }

  onRelease(event) {
    if (!this.drag) return;
    const [from, to] = this.drag.sort((a, b) => a - b).map((x) => Math.max(x, this.left));
    const isDrag = to - from > 4;
    this.picked = isDrag ? null : this.taskAt(event, 12);
    this.zoomTo(isDrag ? [this.time(from), this.time(to)] : this.zoom);
  }

  onKey(event) {
    const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
    const { picked } = this;
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Escape") this.zoomTo(null);
    else if (event.key === "Enter" && picked) this.zoomTo([picked.start, picked.end]);
    else if (Object.hasOwn(step, event.key)) {
      this.pick(this.neighbour(...step[event.key]));
      const { start, end } = this.picked;
      const [from, to] = this.zoom ?? [start, end];
      if (end <= from || start >= to) this.zoomTo(this.zoom && [start, start + to - from]);
    } else return;
    event.preventDefault();
  }

  neighbour(down, right) {
    const rows = this.rows.filter((row) => row.tasks.length);
    const { picked } = this;
    if (!picked) return rows[0].tasks[0];
    const { tasks } = rows[rows.indexOf(picked.row) + down] ?? picked.row;
    if (tasks === picked.row.tasks) return tasks[tasks.indexOf(picked) + right] ?? picked;
    return tasks.find((task) => task.end > picked.start) ?? tasks.at(-1);
  }
}
