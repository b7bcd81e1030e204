// Teaching: enrolling clips under the name that the user selects. A clip is a decision whose audio the daemon retains.

import { callAction } from "./api.js";
import { bindInput, renderButton, renderCheckbox, renderField, renderNameInput } from "./controls.js";
import { openDialog, sendWithForcePrompt } from "./dialogs.js";
import { h, renderAvatar, renderIcon, renderProgressBar } from "./dom.js";
import { formatSeconds, formatTime } from "./format.js";
import { t } from "./i18n.js";
import { PageError, formatMessages } from "./messages.js";
import { renderPlayButton, stopPlayback } from "./player.js";
import { findOwner, findPerson, getDecisions, getPeople, hasAudio, renderPage, searchPeople, state } from "./state.js";
import { showToast } from "./toast.js";

const MAX_LISTED_CLIPS = 30;
const MAX_CHIPS = 12;

export const sumSpeechSeconds = (clips) => clips.reduce((total, clip) => total + (clip.usable_s ?? clip.speech_s), 0);
export const renderClipPlayButton = ({ utterance }) =>
  renderPlayButton("play_recent", { utterance }, () => hasAudio(utterance));

/** Removes the taught `recordings`, by id, from whoever has them now. */
export async function undoTeaching(recordings) {
  await callAction("unteach", { recordings });
  showToast(t("teach.undone"));
}

/** Throws if `name` is somebody who gets a name, because enrolling them as a voice to ignore would end that. */
export function requireIgnorableName(name) {
  const person = findPerson(name);
  if (person && !person.ignored) throw new PageError(t("enroll.name_in_use", { name: person.name }));
}

/** Returns a progress bar and a caption that compare the speech in `clips` with the minimum for a new speaker. */
export function renderSpeechProgress(clips) {
  const [speechSeconds, minSeconds] = [sumSpeechSeconds(clips), state.about.min_enrollment_s];
  const isTooShort = speechSeconds < minSeconds;
  const text = isTooShort
    ? t("teach.needs_more", { duration: formatSeconds(Math.max(0.1, minSeconds - speechSeconds)) })
    : t("teach.enough");
  const progressBar = renderProgressBar(speechSeconds / minSeconds, t("teach.progress"), isTooShort ? "warning" : "");
  return h("div.stack.compact.speech-progress", progressBar, h("p.secondary.small.one-line", text));
}

/** Enrolls `clips` as `name`. Resolves to false if validation rejected them and the user did not force it. */
export async function teachClips(name, clips, ignore = false) {
  if (!clips.length) throw new PageError(t("teach.none_ticked"));
  const utterances = clips.map((clip) => clip.utterance);
  const formatLabel = (id) =>
    clips.length > 1 ? t("label.clip", { time: formatTime(clips[utterances.indexOf(id)].time) }) : null;
  const result = await sendWithForcePrompt(
    (force) => callAction("teach", { name, utterances, ignore, force }),
    t("force.add"),
    formatLabel,
  );
  if (!result) return false;
  const recordings = Object.values(result.added);
  const values = { count: recordings.length, name: result.name };
  const text = !recordings.length
    ? t("enroll.nothing_new", values)
    : result.ignored
      ? t("teach.ignored", values)
      : t("teach.taught", values);
  const renderAction = recordings.length
    ? () => renderButton(t("action.undo"), () => undoTeaching(recordings), "ghost")
    : null;
  showToast([text, ...formatMessages(result.details, formatLabel)], { renderAction });
  return true;
}

/** The clips that a dialog offers, which are fixed when it opens, and which of them are ticked. */
class ClipSelection {
  constructor(initialClips) {
    const { group, cluster, speaker } = initialClips[0];
    const isOffered = (clip) =>
      clip.audio &&
      !initialClips.some(({ utterance }) => utterance === clip.utterance) &&
      !findOwner(clip.taught?.recording);
    const candidates = getDecisions().filter(isOffered).reverse();
    const select = (predicate) => candidates.filter(predicate).slice(0, MAX_LISTED_CLIPS);
    const isSimilar = (clip) => clip.group && (clip.group === group || clip.cluster === cluster);
    this.speaker = speaker;
    this.initial = initialClips;
    this.similar = select(isSimilar);
    this.sameName = select((clip) => speaker && clip.speaker === speaker); // never ticked unasked: most are right
    this.unnamed = select((clip) => clip.group && !isSimilar(clip));
    this.ticked = new Set(initialClips);
  }

  tickClips(clips) {
    for (const clip of clips) this.ticked.add(clip);
  }

  getTickedClips() {
    return [...this.ticked].filter(({ utterance }) => hasAudio(utterance));
  }

  #renderClip(clip) {
    const isAvailable = hasAudio(clip.utterance);
    const onInput = ({ target }) => {
      this.ticked[target.checked ? "add" : "delete"](clip);
      renderPage();
    };
    const suffix = isAvailable ? formatSeconds(sumSpeechSeconds([clip])) : t("teach.audio_gone");
    const label = [
      clip.text && isAvailable ? t("label.quote", { text: clip.text }) : formatTime(clip.time),
      h("span.secondary", ` · ${suffix}`),
    ];
    return h(
      "li",
      renderCheckbox(label, { checked: isAvailable && this.ticked.has(clip), disabled: !isAvailable, onInput }),
      renderClipPlayButton(clip),
    );
  }

  render() {
    const renderList = (clips) =>
      h(
        "ul.clips",
        clips.map((clip) => this.#renderClip(clip)),
      );
    const renderSection = (title, clips) => {
      const tickButton = renderButton(t("teach.tick_all"), () => this.tickClips(clips));
      return clips.length > 0 && h("div", h("div.row", h("p.label", title), tickButton), renderList(clips));
    };
    return [
      renderList(this.initial),
      renderSection(t("teach.similar"), this.similar),
      renderSection(t("teach.same_name", { name: this.speaker }), this.sameName),
      this.unnamed.length > 0 && h("details", h("summary", t("teach.unnamed")), renderList(this.unnamed)),
    ];
  }
}

function openIgnoreDialog(selection, typedName) {
  const form = { name: typedName.trim() || t("ignore.default_name") };
  const submit = () => {
    requireIgnorableName(form.name);
    return teachClips(form.name, selection.getTickedClips(), true);
  };
  selection.tickClips(selection.similar);
  const renderContent = () => [
    h("p", t("ignore.text")),
    renderField(t("field.name"), renderNameInput(bindInput(form, "name"))),
    selection.render(),
  ];
  openDialog(() => ({
    title: t("ignore.title"),
    content: renderContent(),
    submitLabel: t("ignore.submit"),
    submit,
  })).closed.then(stopPlayback);
}

/** Opens the speaker picker with `initialClips` ticked. It also offers other clips that may have the same voice. */
export function openTeachDialog(initialClips) {
  const [selection, form] = [new ClipSelection(initialClips), { name: "" }];
  const topNames = [initialClips[0].closest, initialClips[0].runner_up?.speaker];
  const isSearchable = getPeople().length > MAX_CHIPS; // if so, `topNames` come first, and typing filters the chips
  const people = getPeople().toSorted((a, b) => isSearchable * (topNames.includes(b.name) - topNames.includes(a.name)));
  let hasTyped = false;
  const onInput = ({ target }) => {
    if (!hasTyped) selection.tickClips(selection.similar); // a new speaker needs all available speech
    [form.name, hasTyped] = [target.value, true];
    renderPage();
  };
  const describe = (dialog) => {
    const teachAs = (name) => teachClips(name, selection.getTickedClips());
    const renderChip = ({ id, name, ignored }) => {
      const attributes = { key: id, disabled: findPerson(name)?.id !== id }; // renamed or removed since the dialog opened
      return renderButton(
        [renderAvatar(name, { isGray: ignored }), h("span", name)],
        () => dialog.submit(() => teachAs(name)),
        "chip",
        attributes,
      );
    };
    const matches = isSearchable ? searchPeople(form.name, people) : people;
    const switchToIgnoring = () => {
      dialog.close();
      openIgnoreDialog(selection, form.name);
    };
    const content = [
      people.length > 0 && h("div.chips", matches.slice(0, MAX_CHIPS).map(renderChip)),
      renderField(
        isSearchable ? t("teach.search_or_new") : t("teach.new"),
        renderNameInput({ value: form.name, onInput, placeholder: t("teach.their_name") }),
      ),
      renderSpeechProgress(selection.getTickedClips()),
      selection.render(),
    ];
    const extraButton = renderButton([renderIcon("muted"), t("ignore.title")], switchToIgnoring, "extra", {
      disabled: dialog.isBusy,
    });
    return {
      title: t("teach.title"),
      content,
      extraButton,
      submitLabel: t("teach.submit"),
      submit: () => teachAs(form.name),
    };
  };
  openDialog(describe).closed.then(stopPlayback);
}
