// The dialog of an enrollment with the microphone of the browser's device. Nothing is sent until the user says so.

import { bindInput, renderButton, renderField, renderNameInput } from "./controls.js";
import { openDialog } from "./dialogs.js";
import { LevelMeter, h, renderIcon } from "./dom.js";
import { BROWSER_RECORDING_NAME, formatSeconds } from "./format.js";
import { renderPrompt, renderRecordingProgress } from "./guide.js";
import { t } from "./i18n.js";
import { Recorder, canRecord } from "./recorder.js";
import { renderPage, state } from "./state.js";
import { enrollFiles, renderBusyNotice } from "./uploads.js";

const METER_INTERVAL_MS = 100;
const TARGET_S = 30; // the time to read the prompt
const MAX_RECORDING_S = 120;
const ACTIVE_LEVEL_DBFS = -50;
const CLIPPED_PEAK = 0.985;
const HINT_HOLD_S = 2; // a hint outlasts the pauses between words

class BrowserRecording {
  #phase; // "asking", "recording", "recorded", or "unavailable", in which the device's own recorder is offered
  #recorder = null;
  #meter = null;
  #seconds = 0;
  #lastSeconds = null; // when the level was last `active` and `clipped`
  #blob = null;

  constructor(name, ignore) {
    this.form = { name, ignore };
    this.#phase = canRecord() ? "asking" : "unavailable";
    this.dialog = openDialog((dialog) => this.#describe(dialog));
    this.dialog.closed.then(() => this.#recorder?.stop());
    if (canRecord()) this.#record();
  }

  async #record() {
    this.#phase = "asking";
    this.dialog.showError(null);
    const recorder = (this.#recorder = await Recorder.start().catch(() => null));
    if (!this.dialog.isOpen) return recorder?.stop();
    if (recorder) {
      [this.#phase, this.#meter, this.#seconds, this.#lastSeconds] = ["recording", new LevelMeter(), 0, {}];
      const timer = setInterval(() => this.#updateMeter(), METER_INTERVAL_MS);
      this.#blob = await recorder.result;
      clearInterval(timer);
      recorder.stop();
    }
    this.#phase = recorder ? "recorded" : "unavailable";
    return renderPage();
  }

  #updateMeter() {
    const { levelDbfs, peak } = this.#recorder.measureLevel();
    this.#seconds = this.#recorder.elapsedSeconds;
    if (levelDbfs > ACTIVE_LEVEL_DBFS) this.#lastSeconds.active = this.#seconds;
    if (peak > CLIPPED_PEAK) this.#lastSeconds.clipped = this.#seconds;
    this.#meter.addLevel(levelDbfs, levelDbfs > ACTIVE_LEVEL_DBFS);
    if (this.#seconds >= MAX_RECORDING_S) this.#recorder.stop();
    renderPage();
  }

  #getHint() {
    const isRecent = (seconds) => this.#seconds < seconds + HINT_HOLD_S;
    if (isRecent(this.#lastSeconds.clipped)) return t("record.clipped");
    if (this.#seconds >= TARGET_S) return t("record.enough");
    return isRecent(this.#lastSeconds.active) ? t("guide.hearing") : t("guide.waiting");
  }

  #upload(blob) {
    return enrollFiles(this.form.name, [new File([blob], BROWSER_RECORDING_NAME)], this.form.ignore);
  }

  #renderCaptureInput(dialog) {
    const onInput = ({ target }) => {
      if (!target.files.length) return;
      [this.#blob, this.#phase, this.#seconds] = [target.files[0], "recorded", 0];
      dialog.submit(() => this.#upload(this.#blob));
    };
    return h(
      "label.file-button",
      renderIcon("microphone"),
      t("record.open_recorder"),
      h("input", { type: "file", accept: "audio/*", capture: "user", onInput }),
    );
  }

  #describe(dialog) {
    const title = t("record.title", { name: this.form.name });
    if (this.#phase === "unavailable") {
      const instruction = canRecord() ? t("record.denied") : t("record.insecure");
      return { title, content: renderPrompt(instruction), status: this.#renderCaptureInput(dialog) };
    }
    if (this.#phase === "recorded") {
      const recordAgain = () => void (this.#recorder ? this.#record() : (this.#phase = "unavailable"));
      const content = [
        h("p", this.#seconds ? t("record.recorded", { duration: formatSeconds(this.#seconds) }) : t("record.chosen")),
        renderField(t("field.name"), renderNameInput({ ...bindInput(this.form, "name"), disabled: dialog.isBusy })),
        renderBusyNotice(dialog),
      ];
      const extraButton = renderButton(t("record.again"), recordAgain, "extra", { disabled: dialog.isBusy });
      return { title, content, extraButton, submitLabel: t("record.submit"), submit: () => this.#upload(this.#blob) };
    }
    const isRecording = this.#phase === "recording";
    const progress = renderRecordingProgress(
      isRecording ? this.#seconds : 0,
      TARGET_S,
      isRecording ? this.#getHint() : t("record.asking"),
    );
    return {
      title,
      content: renderPrompt(t("record.read")),
      status: [(isRecording ? this.#meter : new LevelMeter()).render(t("now.level")), progress],
      submitLabel: t("record.submit"),
      isSubmitDisabled: !isRecording || this.#seconds < state.about.min_enrollment_s,
      submit: async () => {
        this.#recorder.stop();
        return this.#upload(await this.#recorder.result);
      },
    };
  }
}

/** Opens the dialog that records the speaker `name`, who is a voice to ignore if `ignore`. */
export const openRecordingDialog = (name, ignore) => new BrowserRecording(name, ignore);
