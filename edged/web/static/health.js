// The Health view: one row for each cause, and each node's metrics.
//
// The daemon's own problems arrive with every poll. The doctor's checks take seconds, so they run in the background,
// and a finding counts only while the live state of its cause is as it was when the checks began.

import { callAction } from "./api.js";
import { renderButton } from "./controls.js";
import { h, renderHeading, renderIcon } from "./dom.js";
import { formatMebibytes, formatSeconds } from "./format.js";
import { hasText, t } from "./i18n.js";
import { describeError, formatMessages, isTranslated } from "./messages.js";
import { followLink } from "./router.js";
import { getProblems, renderPage, state } from "./state.js";

export const FAILED_NODE_STATES = ["absent", "stalled", "silent", "no_audio"];
const CHECK_INTERVAL_MS = 30_000;
// The problem codes that belong to one of the doctor's checks. Any other code, except "training", has its own row.
const PROBLEM_CODES = { store: ["store"], proxy: ["upstream"], broker: ["broker", "mute_awaits_broker"], speed: [] };

let report = null; // `{signatures, time}`, and `findings` or `error`
let runningChecks = null;

export const renderHealthLink = () => h("a", { href: "#health", onClick: followLink }, t("health.link"));

/** Returns a pill that shows `node.state`. */
export function renderNodeState(node) {
  const variant = node.state === "ok" ? "success" : FAILED_NODE_STATES.includes(node.state) ? "error" : "";
  return h(`span.pill.${variant}`, t(`state.${node.state}`));
}

/** Returns, by row key, a string that changes with the live state of that row's cause. */
function getSignatures() {
  const { nodes, store_version, revisions } = state.now;
  const describeCause = (cause) => [
    getProblems(...PROBLEM_CODES[cause]),
    ["store", "speed"].includes(cause) && store_version,
  ];
  const entries = [
    ...Object.keys(PROBLEM_CODES).map((cause) => [cause, describeCause(cause)]),
    ...nodes.map((node) => [`source ${node.name}`, node.state]),
  ];
  return Object.fromEntries(entries.map(([key, value]) => [key, JSON.stringify([revisions.about, value])]));
}

function runChecks() {
  const signatures = getSignatures();
  runningChecks ??= callAction("doctor")
    .catch((error) => ({ error }))
    .then((result) => {
      [report, runningChecks] = [{ ...result, signatures, time: Date.now() }, null];
      renderPage();
    });
  return runningChecks;
}

function runChecksIfStale() {
  const hasChanged = JSON.stringify(getSignatures()) !== JSON.stringify(report?.signatures);
  if (hasChanged || report.error?.isOffline || Date.now() > report.time + CHECK_INTERVAL_MS) runChecks();
}

/** Returns a failed row: the text of `textKey`, unless a check's message has its own advice, and then `messages`. */
function createFailure(textKey, messages) {
  const [translated, others] = [messages.filter(isTranslated), messages.filter((message) => !isTranslated(message))];
  const summary = !translated.some(({ code }) => code.startsWith("check_")) && t(textKey);
  return {
    status: "failed",
    lines: [summary, ...formatMessages(translated)].filter(Boolean),
    details: formatMessages(others),
  };
}

/** Returns the row `key` as the doctor's finding `name` has it, or null if the doctor has no such check. */
function describeFinding(key, name, cause) {
  if (!report?.findings || report.signatures[key] !== getSignatures()[key])
    return { status: "checking", lines: [t("health.checking")] };
  const finding = report.findings.find((other) => other.name === name);
  if (!finding) return null;
  if (cause === "speed" && !finding.details.every(isTranslated)) return null; // it could not load the store
  const hasOwnRow = state.now.nodes.some((node) =>
    node.health?.problems.some((problem) => finding.text.includes(problem)),
  );
  if (finding.fix && !hasOwnRow) return createFailure(`failure.${cause}`, finding.details);
  const isDescribed = !finding.fix && finding.details.every(isTranslated);
  return { status: "passed", lines: isDescribed ? formatMessages(finding.details) : [t("health.passed")] };
}

function describeCause(cause) {
  const { store_error } = state.now;
  const problems = getProblems(...PROBLEM_CODES[cause]);
  const messages = [...(cause === "store" ? (store_error ?? []) : []), ...problems.flatMap(({ details }) => details)];
  if (cause === "proxy" && !state.about.has_proxy) return null;
  const row = messages.length ? createFailure(`failure.${cause}`, messages) : describeFinding(cause, cause, cause);
  return row && { key: cause, title: t(`cause.${cause}`), ...row };
}

function describeSource(node, index) {
  const key = `source ${node.name}`;
  let row = { status: "passed", lines: [t(`state.${node.state}`)] };
  if (FAILED_NODE_STATES.includes(node.state)) {
    row = {
      status: "failed",
      lines: [t(`state_cause.${node.state}`), t(`state_advice.${node.state}`)],
      details: [node.detail],
    };
  } else if (node.state === "ok") {
    row =
      describeFinding(key, node.name, "source") ??
      (index === 0 ? describeFinding(key, "microphone", "source") : null) ??
      row;
  }
  return node.can_record && { key, title: node.name, ...row };
}

function describeOtherProblems() {
  const coveredCodes = ["training", ...Object.values(PROBLEM_CODES).flat()];
  const codes = new Set(state.now.nodes.flatMap((node) => node.problems.map(({ code }) => code)));
  return [...codes]
    .filter((code) => !coveredCodes.includes(code))
    .map((code) => {
      const cause = hasText(`cause.${code}`) ? code : "other";
      return {
        key: code,
        title: t(`cause.${cause}`),
        ...createFailure(
          `failure.${cause}`,
          getProblems(code).flatMap(({ details }) => details),
        ),
      };
    });
}

function listRows() {
  const [store, ...otherCauses] = Object.keys(PROBLEM_CODES).map(describeCause);
  const checksFailure = report?.error && {
    key: "checks",
    title: t("cause.checks"),
    status: "failed",
    lines: describeError(report.error),
  };
  const rows = [
    store,
    ...state.now.nodes.map(describeSource),
    ...otherCauses,
    ...describeOtherProblems(),
    checksFailure,
  ];
  return rows.filter((row) => row && !(checksFailure && row.status === "checking"));
}

function renderRow({ key, title, status, lines, details = [] }) {
  const icon = status === "checking" ? h("span.spinner") : renderIcon(status === "failed" ? "alert" : "check");
  return h(
    "li.row.top",
    { key },
    h(
      `span.badge.${{ failed: "error", passed: "success" }[status] ?? ""}`,
      { role: "img", "aria-label": t(`result.${status}`) },
      icon,
    ),
    h(
      "div.grow",
      h("h2", title),
      lines.map((line) => h(status === "failed" ? "p" : "p.secondary", line)),
      details.map((detail) => h("p.secondary.small", { lang: "en" }, detail)),
    ),
  );
}

function renderNodeMetrics(node) {
  const { cpu_percent, memory_mib, lost_audio_s, dropped_messages, named_percent } = node.health;
  const renderMetric = (label, value) => h("div", h("dt.secondary.small", label), h("dd", value));
  return h(
    "section.card.stack",
    { key: node.name },
    h("div.row", h("h3", node.name), renderNodeState(node)),
    h(
      "dl.metrics",
      renderMetric(t("metric.processor"), t("unit.percent", { value: cpu_percent })),
      renderMetric(t("metric.memory"), formatMebibytes(memory_mib * 2 ** 20)),
      renderMetric(t("metric.audio_lost"), formatSeconds(lost_audio_s)),
      renderMetric(t("metric.dropped"), String(dropped_messages)),
      renderMetric(
        t("metric.named"),
        named_percent === null ? t("metric.none_heard") : t("unit.percent", { value: Math.round(named_percent) }),
      ),
    ),
  );
}

function summarizeRows(rows) {
  const count = rows.filter(({ status }) => status === "failed").length;
  if (state.connection === "offline") return t("error.offline");
  if (count) return t("health.failures", { count });
  return rows.some(({ status }) => status === "checking") ? t("health.checking") : t("health.in_order");
}

function renderView() {
  const rows = listRows();
  const checkAgain = async () => {
    await runningChecks;
    await runChecks();
  };
  return [
    renderHeading(
      t("tab.health"),
      h("span", { role: "status" }, summarizeRows(rows)),
      renderButton(t("health.check_again"), checkAgain),
    ),
    h("ul.card.list.checks", rows.map(renderRow)),
    h("h2.section", t("health.sources")),
    h("div.grid", state.now.nodes.filter((node) => node.health).map(renderNodeMetrics)),
    h("p.secondary.small", t("health.version", { version: state.about.version, model: state.about.model })),
  ];
}

export const healthView = {
  onEnter() {
    if (Date.now() > report?.time + CHECK_INTERVAL_MS) report = null;
  },
  onPoll: runChecksIfStale,
  render: renderView,
};
