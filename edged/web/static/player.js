// Audio playback. One shared element plays one clip at a time.

import { callAction } from "./api.js";
import { renderButton } from "./controls.js";
import { renderIcon } from "./dom.js";
import { t } from "./i18n.js";
import { PageError } from "./messages.js";
import { renderPage } from "./state.js";

const audio = new Audio();
let currentClip = null; // `{id, exists}`, from the press until the end of playback

/** The caller renders. */
export function stopPlayback() {
  if (!currentClip) return;
  audio.pause();
  URL.revokeObjectURL(audio.src);
  audio.removeAttribute("src");
  audio.load();
  currentClip = null;
}

/** Stops a clip that the daemon no longer has: it was removed, or its source was muted. The caller renders. */
export function stopDeletedClip() {
  if (currentClip && !currentClip.exists()) stopPlayback();
}

audio.addEventListener("ended", () => {
  stopPlayback();
  renderPage();
});

async function playClip(clip, action, body) {
  try {
    const wavBlob = await callAction(action, body);
    if (currentClip !== clip) return;
    audio.src = URL.createObjectURL(wavBlob);
    await audio.play().catch(() => Promise.reject(new PageError(t("error.playback"))));
  } catch (error) {
    if (currentClip !== clip) return;
    stopPlayback();
    throw error;
  }
}

/** Returns a button that plays or stops the WAV file of `callAction(action, body)`, for as long as `exists()`. */
export function renderPlayButton(action, body, exists) {
  const id = body.recording ?? body.utterance;
  const togglePlayback = () => {
    const wasPlaying = currentClip?.id === id;
    stopPlayback();
    return wasPlaying ? null : playClip((currentClip = { id, exists }), action, body);
  };
  const attributes = { "aria-label": t("action.play"), "aria-pressed": currentClip?.id === id, disabled: !exists() };
  return renderButton([renderIcon("play"), renderIcon("stop")], togglePlayback, "play.round", attributes);
}
