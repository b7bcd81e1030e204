// Formats numbers, timestamps, decisions and recording origins as text for the user.

import { hasText, locale, t } from "./i18n.js";

/** The file name of speech from the browser's microphone, which the store keeps as the recording's source. */
export const BROWSER_RECORDING_NAME = "browser recording";

const LOW_LEVEL_DBFS = -50;
const LOW_SNR_DB = 12;
const SHORT_SPEECH_S = 1.2;
const NARROW_MARGIN = 1.5; // distance between score and threshold, in score units
const timeFormat = new Intl.DateTimeFormat(locale, { timeStyle: "medium" });
const dateTimeFormat = new Intl.DateTimeFormat(locale, { dateStyle: "medium", timeStyle: "short" });

export const formatSeconds = (seconds) => t("unit.seconds", { value: seconds < 10 ? seconds : Math.round(seconds) });
export const formatMebibytes = (bytes) => t("unit.mebibytes", { value: Math.round(bytes / 2 ** 20) });
export const formatTime = (timestamp) => timeFormat.format(new Date(timestamp));

/** Returns an empty string for a missing or invalid `timestamp`, which an edited export may have. */
export const formatDateTime = (timestamp) => (Date.parse(timestamp) ? dateTimeFormat.format(new Date(timestamp)) : "");

/** Says when somebody spoke. `timestamp` and `now` are ISO 8601 strings from the daemon's clock. */
export function formatSpeakingTime(timestamp, now) {
  const elapsedSeconds = (new Date(now) - new Date(timestamp)) / 1000;
  if (elapsedSeconds < 60) return elapsedSeconds < 10 ? t("now.spoke_just_now") : t("now.spoke_seconds_ago");
  if (elapsedSeconds < 3600) return t("now.spoke_minutes_ago", { count: Math.floor(elapsedSeconds / 60) });
  return t("now.spoke_at", { time: formatDateTime(timestamp) });
}

export const formatDecisionTitle = ({ speaker, reason }) =>
  speaker ?? (hasText(`title.${reason}`) ? t(`title.${reason}`) : t("title.other"));

function describeAudioQuality({ level_dbfs, snr_db, speech_s }) {
  if (speech_s < SHORT_SPEECH_S) return t("explain.brief");
  if (level_dbfs < LOW_LEVEL_DBFS) return t("explain.quiet");
  return snr_db < LOW_SNR_DB ? t("explain.noisy") : "";
}

/** Returns whether the closest speaker of an unnamed `decision` is more likely than a stranger, or nearly passed. */
export function isClosestPlausible({ reason, confidence, score, threshold }) {
  return reason === "ambiguous" || confidence >= 0.5 || threshold - score < NARROW_MARGIN;
}

/** Returns one or two sentences that explain `decision.reason`. */
export function explainDecision(decision) {
  const { reason, closest, runner_up, score, threshold } = decision;
  if (reason === "match") return score - threshold < NARROW_MARGIN / 2 ? t("explain.narrow_match") : t("explain.match");
  if (reason === "ambiguous")
    return t("explain.ambiguous", { name: closest, other: runner_up?.speaker ?? t("explain.someone_else") });
  if (reason !== "unknown") return hasText(`reason.${reason}`) ? t(`reason.${reason}`) : t("reason.failed");
  if (!closest) return decision.undone ? t("explain.undone") : t("explain.nobody_enrolled");
  const margin = isClosestPlausible(decision)
    ? t("explain.near_miss", { name: closest })
    : t("explain.miss", { name: closest });
  return `${margin} ${describeAudioQuality(decision)}`.trim();
}

/** Describes how a recording was enrolled. `how` is the enrollment method. */
export function formatOrigin({ how, source }) {
  if (source === BROWSER_RECORDING_NAME) return t("origin.browser");
  if (!source) return how === "samples" ? t("origin.program") : t("origin.unknown");
  return hasText(`origin_from.${how}`) ? t(`origin_from.${how}`, { source }) : t("origin_from.samples", { source });
}
