// The dialog that asks who to enroll, and how: with this device's microphone, on a source, or from files.

import { openRecordingDialog } from "./browser_recording.js";
import { bindInput, renderButton, renderCheckbox, renderField, renderNameInput } from "./controls.js";
import { openDialog } from "./dialogs.js";
import { h, renderIcon } from "./dom.js";
import { startGuide } from "./guide.js";
import { t } from "./i18n.js";
import { state } from "./state.js";
import { requireIgnorableName } from "./teaching.js";
import { enrollFiles, formatUploadLimit, renderBusyNotice } from "./uploads.js";

const MODE_ICONS = { device: "phone", source: "microphone", files: "upload" };

const renderHint = (text) => h("p.secondary.small", text);

function renderModePanel(form, nodes) {
  if (form.mode === "device") return renderHint(t("enroll.device_hint"));
  if (form.mode === "source") {
    const select = h(
      "select",
      bindInput(form, "node"),
      nodes.map(({ name }) => h("option", { value: name }, name)),
    );
    return [renderField(t("enroll.source"), select), renderHint(t("enroll.source_hint"))];
  }
  const onInput = ({ target }) => (form.files = [...target.files]);
  const input = h("input", {
    type: "file",
    multiple: true,
    required: true,
    accept: "audio/*,video/*,.opus,.m4a,.flac",
    onInput,
  });
  const limits = { seconds: state.about.recommended_enrollment_s, limit: formatUploadLimit() };
  return [renderField(t("enroll.files"), input), renderHint(t("enroll.files_hint", limits))];
}

/** Opens the dialog that adds speech to the enrolled `person`, or enrolls a new speaker if `person` is null. */
export function openEnrollDialog(person) {
  const nodes = state.now.nodes.filter((node) => node.can_record);
  const form = {
    name: person?.name ?? "",
    ignore: false,
    mode: nodes.length ? "source" : "device",
    node: nodes[0]?.name,
    files: [],
  };
  const renderMode = ([mode, iconName]) => {
    const attributes = { type: "radio", name: "mode", disabled: mode === "source" && !nodes.length };
    return renderCheckbox([renderIcon(iconName), t(`mode.${mode}`)], {
      ...attributes,
      ...bindInput(form, "mode"),
      value: mode,
      checked: form.mode === mode,
    });
  };
  openDialog((dialog) => ({
    title: person ? t("enroll.title_existing", { name: person.name }) : t("enroll.title"),
    content: [
      !person && renderField(t("field.name"), renderNameInput(bindInput(form, "name"))),
      h(
        "div.input-modes",
        { role: "radiogroup", "aria-label": t("enroll.how") },
        Object.entries(MODE_ICONS).map(renderMode),
      ),
      h("div.stack.compact.mode-panel", { key: form.mode }, renderModePanel(form, nodes)),
      !person && renderCheckbox(t("enroll.ignore"), bindInput(form, "ignore", "checked")),
      form.mode === "files" && renderBusyNotice(dialog),
    ],
    submitLabel: t("enroll.submit"),
    async submit() {
      const { name, ignore, mode, node, files } = form;
      if (ignore) requireIgnorableName(name);
      if (mode === "files") return enrollFiles(name, files, ignore);
      if (mode === "source") await startGuide(node, name, ignore);
      else openRecordingDialog(name, ignore);
      return dialog.close();
    },
  }));
}

export const renderAddButton = () =>
  renderButton([renderIcon("plus"), t("enroll.title")], () => openEnrollDialog(null), "primary");
