// The dialogs that change an enrolled speaker or one of their recordings.

import { callAction, sendRequest } from "./api.js";
import { bindInput, renderField, renderNameInput } from "./controls.js";
import { openConfirmation, openDialog, sendWithForcePrompt } from "./dialogs.js";
import { h } from "./dom.js";
import { formatOrigin, formatSeconds } from "./format.js";
import { t } from "./i18n.js";
import { getPeople } from "./state.js";
import { showToast } from "./toast.js";

const omitLabel = () => null;
const listOtherNames = (person) =>
  getPeople()
    .filter(({ id }) => id !== person.id)
    .map(({ name }) => name);
const renderOptions = (names) => names.map((name) => h("option", { value: name }, name));
const describeRecording = (recording) => `${formatOrigin(recording)}, ${formatSeconds(recording.speech_s)}.`;
const warnOfLastRecording = ({ name, recordings }) => recordings.length === 1 && t("recording.last", { name });

export function openRenameDialog({ name }) {
  const form = { name };
  openDialog(() => ({
    title: t("rename.title", { name }),
    content: renderField(t("field.name"), renderNameInput(bindInput(form, "name"))),
    submitLabel: t("action.rename"),
    submit: () => callAction("rename", { name, to: form.name }),
  }));
}

export function openMergeDialog(person) {
  const [{ name }, otherNames] = [person, listOtherNames(person)];
  const form = { into: otherNames[0] };
  const submit = async () => {
    const { into } = form;
    const result = await sendWithForcePrompt(
      (force) => callAction("merge", { name, into, force }),
      t("force.merge"),
      omitLabel,
    );
    if (result) showToast(t("merge.done", { name, into }));
    return Boolean(result);
  };
  openDialog(() => ({
    title: t("merge.title", { name }),
    content: [
      h("p", t("merge.text", { name })),
      renderField(t("merge.into"), h("select", bindInput(form, "into"), renderOptions(otherNames))),
    ],
    submitLabel: t("action.merge"),
    submit,
  }));
}

export function openRemoveDialog({ id, name, recordings }) {
  const submit = () => sendRequest("DELETE", `v1/speakers/${id}`).then(() => showToast(t("remove.done", { name })));
  openConfirmation(
    t("remove.title", { name }),
    [t("remove.text", { count: recordings.length })],
    t("action.remove"),
    submit,
  );
}

export function openResetDialog({ name }) {
  const submit = () => callAction("reset_adaptation", { name }).then(() => showToast(t("reset.done", { name })));
  openConfirmation(t("reset.title", { name }), [t("reset.text", { name })], t("action.reset"), submit);
}

export function openRemoveRecordingDialog(person, recording) {
  const submit = () =>
    callAction("remove_recording", { name: person.name, recording: recording.id }).then(() =>
      showToast(t("recording.removed")),
    );
  const paragraphs = [describeRecording(recording), t("recording.remove_text"), warnOfLastRecording(person)];
  openConfirmation(t("recording.remove_title"), paragraphs, t("action.remove"), submit);
}

export function openMoveDialog(person, recording) {
  const form = { to: "" };
  const submit = async () => {
    const { to } = form;
    const request = (force) => callAction("move", { name: person.name, to, recording: recording.id, force });
    const result = await sendWithForcePrompt(request, t("force.move"), omitLabel);
    if (result) showToast(t("recording.moved", { name: to }));
    return Boolean(result);
  };
  const renderContent = () => [
    h("p", describeRecording(recording), " ", warnOfLastRecording(person)),
    renderField(
      t("recording.whose"),
      renderNameInput({ ...bindInput(form, "to"), list: "others", placeholder: t("recording.whose_hint") }),
    ),
    h("datalist", { id: "others" }, renderOptions(listOtherNames(person))),
  ];
  openDialog(() => ({ title: t("recording.move"), content: renderContent(), submitLabel: t("action.move"), submit }));
}
