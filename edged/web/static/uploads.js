// Requests that carry files: enrollment from recordings, import and export.

import { sendRequest } from "./api.js";
import { bindInput, renderCheckbox, renderField } from "./controls.js";
import { askConfirmation, openDialog, sendWithForcePrompt } from "./dialogs.js";
import { h } from "./dom.js";
import { BROWSER_RECORDING_NAME, formatMebibytes, formatSeconds } from "./format.js";
import { t } from "./i18n.js";
import { PageError, formatMessages } from "./messages.js";
import { refreshState } from "./polling.js";
import { getPeople, state } from "./state.js";
import { showToast } from "./toast.js";

const DOWNLOAD_URL_LIFETIME_MS = 60_000;

export const formatUploadLimit = () => formatMebibytes(state.about.max_upload_bytes);
const formatFileLabel = (name) => (name === BROWSER_RECORDING_NAME ? null : name);

async function uploadFiles(path, files, query) {
  if (files.reduce((totalBytes, file) => totalBytes + file.size, 0) > state.about.max_upload_bytes) {
    throw new PageError(t("enroll.too_large", { limit: formatUploadLimit() }));
  }
  const body = new FormData();
  for (const file of files) body.append("file", file);
  return sendRequest("POST", path, { query, body });
}

/** Reports the `Enrolled` object `result`, and the sentences `details`. */
export function showEnrollmentResult(result, details) {
  const values = { name: result.name, duration: formatSeconds(result.speech_s) };
  showToast([
    Object.keys(result.added).length ? t("enroll.done", values) : t("enroll.nothing_new", values),
    ...details,
  ]);
}

/** Resolves to false if validation rejected `files` and the user did not force them. */
export async function enrollFiles(name, files, ignore) {
  const upload = (selectedFiles, force) => uploadFiles("v1/speakers", selectedFiles, { name, ignore, force });
  const showResult = (result) => showEnrollmentResult(result, formatMessages(result.details, formatFileLabel));
  const result = await sendWithForcePrompt((force) => upload(files, force), t("force.add"), formatFileLabel);
  if (!result) return false;
  showResult(result);
  const rejectedFiles = files.filter((file) => result.refused.includes(file.name));
  const reasons = formatMessages(result.details.filter(({ text }) => result.errors.includes(text)));
  if (
    rejectedFiles.length &&
    (await askConfirmation(t("force.rest_title"), [...reasons, t("force.warning")], t("force.add")))
  ) {
    showResult(await upload(rejectedFiles, true));
  }
  return true;
}

/** Says why the dialog's Cancel is disabled: the daemon stores an upload whether or not the browser waits. */
export const renderBusyNotice = (dialog) =>
  dialog.isBusy && h("p.secondary.small", { role: "status" }, t("enroll.busy"));

export function openImportDialog() {
  const form = { files: [], replace: false };
  const listContents = () => JSON.stringify(getPeople().map((person) => ({ ...person, learned: null })));
  const submit = async () => {
    if (
      form.replace &&
      !(await askConfirmation(t("import.replace_title"), [t("import.replace_text")], t("import.replace_submit")))
    )
      return false;
    const contentsBefore = listContents();
    const result = await sendWithForcePrompt(
      (force) => uploadFiles("v1/import", form.files, { replace: form.replace, force }),
      t("force.import"),
    );
    if (!result) return false;
    await refreshState();
    showToast(
      listContents() === contentsBefore ? t("import.nothing_new") : t("import.done", { count: result.names.length }),
    );
    return true;
  };
  const fileInput = () =>
    h("input", {
      type: "file",
      required: true,
      accept: ".zip,application/zip",
      onInput: ({ target }) => (form.files = [...target.files]),
    });
  const renderContent = (dialog) => [
    renderField(t("import.file", { limit: formatUploadLimit() }), fileInput()),
    renderCheckbox(t("import.replace"), bindInput(form, "replace", "checked")),
    renderBusyNotice(dialog),
  ];
  openDialog((dialog) => ({
    title: t("import.title"),
    content: renderContent(dialog),
    submitLabel: t("action.import"),
    submit,
  }));
}

/** Downloads an export of `person`, or of all speakers if it is null. */
export async function exportPeople(person) {
  const zipBlob = await sendRequest("GET", "v1/export", { query: person && { name: person.name } });
  const localDate = new Date(Date.now() - new Date().getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
  const href = URL.createObjectURL(zipBlob);
  Object.assign(document.createElement("a"), {
    href,
    download: `edged-${person?.name ?? "voices"}-${localDate}.zip`,
  }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_LIFETIME_MS);
  showToast([t("export.done"), ...(!person && state.people.damaged.length ? [t("export.damaged")] : [])]);
}
