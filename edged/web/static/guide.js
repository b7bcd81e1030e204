// The dialog of an enrollment on one of the daemon's sources. Only this tab knows its id, which survives a reload.

import { callAction } from "./api.js";
import { openDialog } from "./dialogs.js";
import { h, renderProgressBar, renderSpinner } from "./dom.js";
import { formatSeconds } from "./format.js";
import { t } from "./i18n.js";
import { formatMessages } from "./messages.js";
import { state } from "./state.js";
import { loadValue, saveValue } from "./storage.js";
import { showEnrollmentResult } from "./uploads.js";

let enrollmentId = loadValue("sessionStorage", "enrollment");
let enrollment = null; // the daemon's latest description of it
let dialog = null;

export const isGuideListening = () => enrollment?.state === "listening";
const listDetails = () => formatMessages(enrollment.details, () => null);

/** Returns the sentences to read, under `instruction`. */
export const renderPrompt = (instruction) => [h("p.secondary", instruction), h("blockquote", t("guide.prompt"))];

/** Returns a progress bar of `seconds` toward `targetSeconds`, with `hint`. Its height is fixed. */
export function renderRecordingProgress(seconds, targetSeconds, hint) {
  const duration = t("guide.duration", {
    done: formatSeconds(Math.floor(seconds)),
    target: formatSeconds(targetSeconds),
  });
  const caption = h("div.row.top.small.guide-caption", h("span.secondary.grow", hint), h("span.duration", duration));
  return h("div.stack.compact", renderProgressBar(seconds / targetSeconds, t("guide.progress")), caption);
}

function setEnrollmentId(id) {
  saveValue("sessionStorage", "enrollment", (enrollmentId = id));
}

function describeDialog() {
  const { id, name, node, progress, target_s } = enrollment;
  const title = name ? t("guide.title", { name }) : t("guide.lost_title");
  const renderError = (lines) =>
    h(
      "div.banner.error",
      { role: "alert" },
      lines.map((line) => h("p", line)),
    );
  // The dialog closes only once the daemon confirms, because it may have begun to store the speech.
  const cancel = async () => {
    const result = await callAction("cancel_enrollment", { id });
    if (["failed", "lost"].includes(result.state)) dialog.close();
    else applyEnrollment(result);
    return false;
  };
  const submit = () =>
    callAction("confirm_enrollment", { id })
      .then(applyEnrollment)
      .then(() => false);
  switch (enrollment.state) {
    case "listening": {
      const hasSpeech = state.now?.nodes.find((other) => other.name === node)?.speech;
      const hint = (progress > 0 && listDetails()[0]) || (hasSpeech ? t("guide.hearing") : t("guide.waiting"));
      return {
        title,
        cancel,
        content: renderPrompt(t("guide.read_near", { node })),
        status: renderRecordingProgress(progress * target_s, target_s, hint),
      };
    }
    case "refused":
      return {
        title,
        cancel,
        content: [renderError(listDetails()), h("p", t("force.warning"))],
        submitLabel: t("force.add"),
        variant: "danger",
        submit,
      };
    case "failed":
    case "lost":
      return {
        title,
        content: renderError(enrollment.details ? listDetails() : [t("guide.lost")]),
        cancelLabel: t("action.close"),
      };
    default:
      return { title, content: renderSpinner(t("guide.checking")), isLocked: true };
  }
}

/** Opens, updates or closes the dialog to match `description`, unless that is of an earlier enrollment. */
function applyEnrollment(description) {
  if (description.id !== enrollmentId) return;
  enrollment = description;
  if (description.state === "done") {
    showEnrollmentResult(description.result, listDetails());
    setEnrollmentId(null);
    dialog?.close();
  } else if (!dialog?.isOpen) {
    dialog = openDialog(describeDialog);
    dialog.closed.then(() => {
      enrollment = null;
      setEnrollmentId(null);
    });
  }
}

export async function startGuide(node, name, ignore) {
  const description = await callAction("start_enrollment", { node, name, ignore });
  setEnrollmentId(description.id);
  applyEnrollment(description);
}

export async function pollGuide(signal) {
  if (!enrollmentId) return;
  const description = await callAction("enrollment", { id: enrollmentId }, { signal });
  if (!dialog?.isBusy) applyEnrollment(description); // otherwise the pending request's response is newer
}
