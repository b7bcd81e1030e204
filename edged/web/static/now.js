// The Now view: each node's state, level meter, mute switch and current speaker. A card's size never changes.

import { callAction } from "./api.js";
import { runAction } from "./controls.js";
import { LevelMeter, h, renderAvatar, renderEmptyState, renderHeading, renderIcon } from "./dom.js";
import { renderAddButton } from "./enrollment.js";
import { formatDecisionTitle, formatSpeakingTime } from "./format.js";
import { FAILED_NODE_STATES, renderHealthLink, renderNodeState } from "./health.js";
import { t } from "./i18n.js";
import { getPeople, getProblems, state } from "./state.js";

const meters = new Map(); // by node name

function getMeter({ name }) {
  if (!meters.has(name)) meters.set(name, new LevelMeter());
  return meters.get(name);
}

/** Returns `[avatarName, headline, caption]` for a node's current or last speaker. */
function describeSpeaker({ state: nodeState, speech: hasSpeech, last: decision }) {
  if (nodeState === "muted") return [null, t("state.muted"), t("now.muted")];
  if (FAILED_NODE_STATES.includes(nodeState)) return [null, t("now.no_sound"), t(`state_cause.${nodeState}`)];
  const name = decision?.final === false ? decision.speaker : null;
  if (hasSpeech) return [name, name ?? t("now.someone"), t("now.is_speaking")];
  if (!decision) return [null, t("now.quiet"), t("now.nobody_spoke")];
  return [decision.speaker, formatDecisionTitle(decision), formatSpeakingTime(decision.time, state.now.time)];
}

function renderNode(node) {
  const [avatarName, headline, caption] = describeSpeaker(node);
  const isMuted = node.state === "muted";
  // Not `renderButton`, which would ignore a press while the previous request runs.
  const onClick = () => runAction(() => callAction("mute", { node: node.name, on: !isMuted }));
  const muteLabel = isMuted ? [renderIcon("microphone"), t("now.unmute")] : [renderIcon("muted"), t("now.mute")];
  const placeholder = isMuted ? renderIcon("muted") : node.last || node.speech ? "?" : renderIcon("microphone");
  const detail = node.can_record
    ? FAILED_NODE_STATES.includes(node.state)
      ? renderHealthLink()
      : node.detail
    : t("now.commands_only");
  return h(
    `section.card.source.${node.speech ? "speaking" : ""}`,
    { key: node.name, "aria-label": node.name },
    h("div.row", h("h2.one-line", node.name), renderNodeState(node)),
    h(
      "div.speaker",
      renderAvatar(avatarName, { placeholder }),
      h("div.grow", h("p.headline.one-line", headline), h("p.caption.secondary", caption)),
    ),
    node.can_record && getMeter(node).render(t("now.level")),
    h("div.row", h("p.detail.secondary.small", detail), h("button.mute", { type: "button", onClick }, muteLabel)),
  );
}

function renderOnboarding() {
  const text = state.about.keep_audio ? `${t("people.empty_text")} ${t("now.teaching_hint")}` : t("people.empty_text");
  return renderEmptyState("people", t("people.empty_title"), text, renderAddButton());
}

function renderSubtitle() {
  const problem = state.now.store_error
    ? t("app.store_broken")
    : getProblems("broker").length > 0 && t("now.broker_down");
  return problem ? h("span.problem", { role: "alert" }, `${problem}. `, renderHealthLink()) : t("now.subtitle");
}

export const nowView = {
  onPoll: () => state.now.nodes.forEach((node) => getMeter(node).addLevel(node.level_dbfs, node.speech)),
  render: () => [
    renderHeading(t("tab.now"), renderSubtitle()),
    h("div.grid", state.people && !getPeople().length && renderOnboarding(), state.now.nodes.map(renderNode)),
  ],
};
