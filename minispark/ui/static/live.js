// Keeps the live page up to date, and learns how the program ended.

const SLOWEST_POLL = 10_000;
// One poll may fail while a laptop wakes or a tunnel reconnects.
const FAILURES_TO_TELL = 2;

class Follower {
  constructor(run, show) {
    this.run = run;
    this.show = show;
    this.revision = '""';
    this.failures = 0;
    this.isPressed = this.isDue = false;
    // An update could move a button from under the pointer between its press and its release.
    addEventListener("pointerdown", (event) => (this.isPressed = event.button === 0));
    for (const name of ["pointerup", "pointercancel", "blur"])
      addEventListener(name, () => setTimeout(() => this.release()));
    this.listen();
    this.poll();
  }

  listen() {
    this.stream = new EventSource("ending");
    this.stream.onmessage = ({ data }) => this.take(JSON.parse(data));
    // The browser would reconnect for ever. `poll` does so once the server answers again.
    this.stream.onerror = () => this.stream.close();
  }

  // The driver has jobs to run, so it is asked seldom enough to spend little of its time answering.
  async poll() {
    for (let pause = 1000; ;) {
      await new Promise((resolve) => setTimeout(resolve, pause));
      if (!this.run.live) return;
      if (document.hidden) continue;
      const began = performance.now();
      try {
        await this.ask();
        pause = Math.max(1000, 10 * (performance.now() - began));
      } catch {
        if (++this.failures === FAILURES_TO_TELL) this.update();
        pause = Math.min(1000 * this.failures, SLOWEST_POLL);
      }
    }
  }

  async ask() {
    const response = await fetch("data", { headers: { "If-None-Match": this.revision } });
    const run = response.status === 304 ? this.run : await response.json();
    this.revision = response.headers.get("ETag") ?? this.revision;
    this.failures = 0;
    if (this.stream.readyState === EventSource.CLOSED) this.listen();
    if (this.run.live) this.take(run); // The ending may have overtaken this answer.
  }

  take(run) {
    if (run.started !== this.run.started) return location.reload(); // A new run has the port.
    this.run = run;
    this.update();
  }

  update() {
    this.isDue = this.isPressed;
    if (this.isDue) return;
    const isLost = this.run.live && this.failures >= FAILURES_TO_TELL;
    this.show(isLost ? asLastSeen(this.run) : this.run);
  }

  release() {
    this.isPressed = false;
    if (this.isDue) this.update();
  }
}

// Nothing may be shown as running when nobody knows whether it still is.
function asLastSeen(run) {
  const unsure = (state) => (state === "running" ? "last seen running" : state);
  const jobs = run.jobs.map((job) => ({
    ...job,
    outcome: unsure(job.outcome),
    stages: job.stages.map((stage) => ({ ...stage, state: unsure(stage.state) })),
  }));
  const notice =
    "The program cannot be reached: it was killed, or the connection is down. " +
    "This is the last that was seen of it, and the page keeps trying.";
  return { ...run, jobs, live: false, state: "unreachable", notices: [notice, ...run.notices] };
}
