// The Recent view: the decision history with explanations, and the unknown voices in it.
//
// Which rows are shown, their order and their heights change only when the user asks for that. Until then a row's
// content is updated in place, a deleted one leaves a placeholder, and new ones are only counted.

import { renderButton } from "./controls.js";
import { h, renderAvatar, renderEmptyState, renderHeading, renderIcon, renderSpinner } from "./dom.js";
import { explainDecision, formatDecisionTitle, formatSeconds, formatTime, isClosestPlausible } from "./format.js";
import { renderText, t } from "./i18n.js";
import { findOwner, getDecisions, getPeople, renderPage, state } from "./state.js";
import {
  openTeachDialog,
  renderClipPlayButton,
  renderSpeechProgress,
  sumSpeechSeconds,
  teachClips,
  undoTeaching,
} from "./teaching.js";

const MAX_VOICES = 4;
let unnamedOnly = false;
let shown = null; // `{utterances, voices}`: the utterance ids and voice numbers of the rows, in order
let frozenWidth = null; // of the viewport when the rows' heights were fixed; null makes the next render measure again

function listDecisions() {
  return getDecisions()
    .filter(({ reason }) => !unnamedOnly || !["match", "ignored"].includes(reason))
    .reverse();
}

/** Returns the clips of each unknown voice, by its number. */
const groupVoices = () =>
  Map.groupBy(
    getDecisions().filter(({ group }) => group),
    ({ group }) => group,
  );

/** Returns the numbers of the MAX_VOICES voices with the most speech, in ascending order. */
function selectVoices() {
  const candidates = [...groupVoices()].filter(([, clips]) => clips.length > 1 || !getPeople().length);
  candidates.sort(([, a], [, b]) => sumSpeechSeconds(b) - sumSpeechSeconds(a));
  return candidates
    .slice(0, MAX_VOICES)
    .map(([number]) => number)
    .sort((a, b) => a - b);
}

function showCurrentRows() {
  shown = { utterances: listDecisions().map(({ utterance }) => utterance), voices: selectVoices() };
  frozenWidth = null;
}

function freezeRowHeights() {
  if (frozenWidth === innerWidth) return;
  const rows = [...document.querySelectorAll(".decision")];
  for (const row of rows) row.style.height = "";
  const heights = rows.map((row) => row.getBoundingClientRect().height);
  rows.forEach((row, index) => (row.style.height = `${heights[index]}px`));
  frozenWidth = rows.length ? innerWidth : null;
}

const renderPlaceholder = (key, text) => h("li.decision.placeholder", { key }, h("p.secondary", text));

function renderVoice(number, clips) {
  if (!clips) return renderPlaceholder(number, t("recent.voice_gone", { number }));
  const longestClip = clips.reduce((longest, clip) => (clip.speech_s > longest.speech_s ? clip : longest));
  const caption = t("recent.voice_caption", { count: clips.length, duration: formatSeconds(sumSpeechSeconds(clips)) });
  const nameButton = renderButton(h("span", t("recent.name_voice")), () => openTeachDialog(clips), "primary");
  return h(
    "li.decision.voice",
    { key: number },
    renderAvatar(null, { placeholder: String(number) }),
    h("div.grow", h("h3", t("recent.voice", { number })), h("p.secondary.small", caption)),
    h("div.actions", renderSpeechProgress(clips), nameButton),
    renderClipPlayButton(longestClip),
  );
}

/** Returns the controls that teach `decision` or undo that, or else why there are none. */
function renderTeachingActions(decision) {
  const { taught, speaker, audio, audio_loss } = decision;
  const owner = taught && findOwner(taught.recording);
  if (owner) {
    const text = owner.ignored
      ? t("recent.ignored_as", { name: owner.name })
      : t("recent.taught_as", { name: owner.name });
    const recordings = taught.undo_recordings.filter(findOwner);
    const label = recordings.length > 1 ? t("recent.undo_all", { count: recordings.length }) : t("action.undo");
    const undoButton = renderButton(label, () => undoTeaching(recordings), "ghost.undo", { key: "undo" });
    return [h("span.pill.success.no-dot", renderIcon("check"), h("span", text)), undoButton];
  }
  if (!audio) return audio_loss && h("p.secondary.small", t(`audio_loss.${audio_loss}`));
  const closest = getPeople().find(({ name, ignored }) => name === decision.closest && !ignored);
  const isPlausible = closest && isClosestPlausible(decision);
  const teachClosest = () => teachClips(closest.name, [decision]);
  const dialogLabel = speaker
    ? t("recent.not_name", { name: speaker })
    : closest
      ? t("recent.someone_else")
      : t("teach.title");
  return [
    closest &&
      renderButton(h("span", t("recent.this_was", { name: closest.name })), teachClosest, isPlausible ? "tonal" : "", {
        key: "closest",
      }),
    renderButton(h("span", dialogLabel), () => openTeachDialog([decision]), isPlausible || speaker ? "" : "tonal", {
      key: "dialog",
    }),
  ];
}

function renderDecision(key, decision) {
  if (!decision) return renderPlaceholder(key, t("recent.row_gone"));
  const { score, threshold, group } = decision;
  const details = [formatTime(decision.time), decision.node, formatSeconds(decision.speech_s)];
  if (threshold !== null && decision.reason !== "too_short")
    details.push(t("recent.score", { score, threshold }).replaceAll(" ", "\u00a0"));
  return h(
    "li.decision",
    { key, "data-utterance": key },
    renderAvatar(decision.speaker, { placeholder: decision.reason === "ignored" ? renderIcon("muted") : "?" }),
    h(
      "div.grow",
      h("h3", formatDecisionTitle(decision), group && h("span.tag", t("recent.voice", { number: group }))),
      decision.text && h("p.transcript", t("label.quote", { text: decision.text })),
      h("p", explainDecision(decision)),
      h("p.secondary.small", details.join(" · ")),
    ),
    state.about.keep_audio && h("div.actions", renderTeachingActions(decision)),
    state.about.keep_audio && renderClipPlayButton(decision),
  );
}

function renderFilter() {
  const renderOption = (label, value) => {
    const selectOption = () => {
      unnamedOnly = value;
      showCurrentRows();
    };
    return renderButton(label, selectOption, "", { "aria-pressed": unnamedOnly === value });
  };
  return h(
    "div.segmented",
    { role: "group", "aria-label": t("recent.filter") },
    renderOption(t("recent.all"), false),
    renderOption(t("title.other"), true),
  );
}

/** The button is always there, so that it neither moves nor covers anything when rows arrive. */
function renderUpdateButton() {
  const utterances = listDecisions().map(({ utterance }) => utterance);
  const count = utterances.filter((utterance) => !shown.utterances.includes(utterance)).length;
  const isCurrent =
    !count && utterances.length === shown.utterances.length && String(selectVoices()) === String(shown.voices);
  const label = count
    ? [renderIcon("up"), t("recent.new", { count })]
    : isCurrent
      ? t("recent.up_to_date")
      : t("recent.update");
  const update = () => {
    showCurrentRows();
    scrollTo(0, 0);
  };
  return renderButton(label, update, `update.${count ? "primary" : ""}`, { disabled: isCurrent });
}

function renderKeepAudioNotice() {
  const { app, settings_file, has_keep_audio_variable } = state.about;
  const location = app ? "app" : has_keep_audio_variable ? "variable" : settings_file ? "file" : "new_file";
  return h("p.banner", `${t("recent.no_audio_kept")} `, renderText(`keep_audio.${location}`, { file: settings_file }));
}

function renderView() {
  const heading = renderHeading(t("tab.recent"), t("recent.subtitle", { minutes: state.about.retention_s / 60 }));
  if (!state.recent) return [heading, renderSpinner(t("app.loading"))];
  if (!shown?.utterances.length) showCurrentRows(); // there is nothing to move
  const [decisions, voices] = [
    new Map(getDecisions().map((decision) => [decision.utterance, decision])),
    groupVoices(),
  ];
  const voiceRows = shown.voices.map((number) => renderVoice(number, voices.get(number)));
  const decisionRows = shown.utterances.map((utterance) => renderDecision(utterance, decisions.get(utterance)));
  const emptyState = decisions.size
    ? renderEmptyState("check", t("recent.all_named_title"), t("recent.all_named_text"))
    : renderEmptyState("recent", t("recent.empty_title"), t("recent.empty_text"));
  return [
    heading,
    !state.about.keep_audio && renderKeepAudioNotice(),
    h("div.row.list-toolbar", renderFilter(), renderUpdateButton()),
    voiceRows.length > 0 && [h("h2", t("recent.voices")), h("ul.card.list", voiceRows)],
    decisionRows.length > 0 ? [h("h2", t("recent.decisions")), h("ul.card.list", decisionRows)] : emptyState,
  ];
}

addEventListener("resize", renderPage);

export const recentView = {
  needsStore: true,
  onEnter() {
    [state.recent, shown] = [null, null];
  },
  render: renderView,
  afterRender: freezeRowHeights,
};
