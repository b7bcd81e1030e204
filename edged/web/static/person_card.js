// One speaker's card on the People view: their recordings, their settings, and what each source has learned of them.

import { callAction } from "./api.js";
import { renderButton, renderCheckbox, runAction } from "./controls.js";
import { h, renderAvatar, renderIcon } from "./dom.js";
import { openEnrollDialog } from "./enrollment.js";
import { formatDateTime, formatOrigin, formatSeconds } from "./format.js";
import { t } from "./i18n.js";
import {
  openMergeDialog,
  openMoveDialog,
  openRemoveDialog,
  openRemoveRecordingDialog,
  openRenameDialog,
  openResetDialog,
} from "./person_dialogs.js";
import { renderPlayButton } from "./player.js";
import { findOwner, getPeople, renderPage, state } from "./state.js";
import { exportPeople } from "./uploads.js";
import { Component } from "./vendor/preact.js";

const STRICTNESS_RANGE = 3;
const NEAR_LIMIT_FRACTION = 0.95;

function renderRecording(person, recording) {
  const renderIconButton = (iconName, label, open) =>
    renderButton(renderIcon(iconName), () => open(person, recording), "ghost.round", {
      "aria-label": label,
      title: label,
    });
  const caption = [formatSeconds(recording.speech_s), formatDateTime(recording.added)].filter(Boolean).join(" · ");
  return h(
    "li.row",
    { key: recording.id },
    renderPlayButton("play_recording", { name: person.name, recording: recording.id }, () => findOwner(recording.id)),
    h("div.grow", h("p", formatOrigin(recording)), h("p.secondary.small", caption)),
    renderIconButton("move", t("recording.move"), openMoveDialog),
    renderIconButton("trash", t("recording.remove"), openRemoveRecordingDialog),
  );
}

function formatStrictness(value) {
  return value > 0
    ? t("strictness.stricter", { value })
    : value < 0
      ? t("strictness.looser", { value: -value })
      : t("strictness.usual");
}

/** Its height is fixed, because the counts change while people talk. */
function renderAdaptation(person) {
  const counts = Object.entries(person.learned).map(([source, count]) => t("learned.count", { source, count }));
  const resetButton = renderButton(t("action.reset"), () => openResetDialog(person), "ghost", {
    disabled: !counts.length,
  });
  return h(
    "div",
    h("div.row", h("span.label", t("learned.title")), resetButton),
    h("p.learned.secondary.small", { tabIndex: 0 }, counts.join(" · ") || t("learned.nothing")),
  );
}

export class PersonCard extends Component {
  #drafts = {}; // values of settings that are being edited or saved; otherwise the stored ones are shown
  #saveQueue = Promise.resolve(); // serializes the requests, because arrow keys fire many change events
  #isExpanded = false;

  #editSetting(name, value) {
    this.#drafts[name] = { value };
    renderPage();
  }

  /** Saves the draft of setting `name` with `send(value)`, then drops it, whether or not that succeeded. */
  #saveSetting(name, send) {
    const draft = this.#drafts[name];
    if (!draft) return;
    this.#saveQueue = this.#saveQueue.then(async () => {
      await runAction(() => send(draft.value));
      if (this.#drafts[name] === draft) delete this.#drafts[name];
      renderPage();
    });
  }

  #renderSettings(person) {
    const [strictness, ignored] = ["strictness", "ignored"].map((name) => this.#drafts[name]?.value ?? person[name]);
    const range = Math.max(STRICTNESS_RANGE, Math.ceil(Math.abs(person.strictness)));
    const slider = h("input", {
      ...{ type: "range", min: -range, max: range, step: 0.5, value: strictness },
      ...{ "aria-label": t("strictness.title"), "aria-valuetext": formatStrictness(strictness) },
      onInput: ({ target }) => this.#editSetting("strictness", target.valueAsNumber),
      onChange: () =>
        this.#saveSetting("strictness", (value) => callAction("strictness", { name: person.name, value })),
    });
    const onInput = ({ target }) => {
      this.#editSetting("ignored", target.checked);
      this.#saveSetting("ignored", (on) => callAction("ignore", { name: person.name, on }));
    };
    return [
      h(
        "div",
        h("div.row", h("span.label", t("strictness.title")), h("output.secondary", formatStrictness(strictness))),
        slider,
        h("p.secondary.small", t("strictness.hint")),
      ),
      renderCheckbox(t("people.ignore"), { checked: ignored, onInput }),
    ];
  }

  #renderBody(person) {
    const [maxSeconds, isProfile] = [state.about.max_speech_s, !person.recordings.length];
    const renderAction = (label, action, variant, attributes) =>
      renderButton(label, () => action(person), variant, attributes);
    const recordings = h(
      "div.stack.compact",
      h("p.label", t("people.recordings")),
      h(
        "ul.recordings",
        person.recordings.map((recording) => renderRecording(person, recording)),
      ),
      isProfile && h("p.secondary.small", t("message.profile_only", { name: person.name })),
      person.speech_s > NEAR_LIMIT_FRACTION * maxSeconds &&
        h("p.secondary.small", t("people.near_limit", { seconds: maxSeconds })),
    );
    return [
      h(
        "div.columns",
        recordings,
        h("div.stack", this.#renderSettings(person), state.about.adapts && renderAdaptation(person)),
      ),
      h(
        "div.actions.footer",
        renderAction(t("action.add_speech"), openEnrollDialog, "tonal", { disabled: isProfile }),
        renderAction(t("action.rename"), openRenameDialog),
        renderAction(t("action.merge"), openMergeDialog, "", { disabled: isProfile || getPeople().length < 2 }),
        renderAction(t("action.export"), exportPeople),
        renderAction(t("action.remove"), openRemoveDialog, "ghost.destructive"),
      ),
    ];
  }

  render({ person }) {
    const { id, name, speech_s, recordings, ignored } = person;
    const needsSpeech = speech_s < state.about.recommended_enrollment_s / 2;
    const caption = t("people.caption", { duration: formatSeconds(speech_s), count: recordings.length });
    const summary = h(
      "summary.row",
      renderAvatar(name, { isGray: ignored }),
      h("div.grow", h("h2.one-line", name), h("p.secondary.small.one-line", caption)),
      ignored ? h("span.pill", t("people.ignored")) : needsSpeech && h("span.pill.warning", t("people.needs_speech")),
      renderIcon("down"),
    );
    const onToggle = ({ target }) => {
      this.#isExpanded = target.open;
      renderPage();
    };
    return h(
      "details.card.person",
      { "data-person": id, onToggle },
      summary,
      this.#isExpanded && this.#renderBody(person),
    );
  }
}
