// The People view: the list of enrolled speakers.
//
// It is sorted only when the user navigates, searches or closes a dialog. Until then, somebody who is added elsewhere
// is appended, and somebody who is removed elsewhere leaves a placeholder.

import { renderButton } from "./controls.js";
import { h, renderEmptyState, renderHeading, renderIcon, renderSpinner } from "./dom.js";
import { renderAddButton } from "./enrollment.js";
import { renderHealthLink } from "./health.js";
import { t } from "./i18n.js";
import { PersonCard } from "./person_card.js";
import { getPeople, renderPage, searchPeople, state } from "./state.js";
import { exportPeople, openImportDialog } from "./uploads.js";

const MAX_PEOPLE_WITHOUT_SEARCH = 12;
const MAX_CARDS = 50;
let searchQuery = "";
let layout = { revision: null, ids: [], isSearchable: false };
let cardHeights = new Map(); // by speaker id

function updateLayout() {
  if (layout.revision !== state.layoutRevision) {
    layout = { revision: state.layoutRevision, ids: [], isSearchable: getPeople().length > MAX_PEOPLE_WITHOUT_SEARCH };
    if (!layout.isSearchable) searchQuery = "";
  }
  layout.ids = [...new Set([...layout.ids, ...searchPeople(searchQuery).map(({ id }) => id)])];
}

function renderCard(id) {
  const person = getPeople().find((other) => other.id === id);
  if (person) return h(PersonCard, { key: id, person });
  return h(
    "div.card.placeholder",
    { key: id, "data-person": id, style: { height: `${cardHeights.get(id)}px` } },
    h("p.secondary", t("people.gone")),
  );
}

function renderCardList() {
  const onInput = ({ target }) => {
    [searchQuery, layout.ids] = [target.value, []];
    renderPage();
  };
  const hiddenCount = layout.ids.length - MAX_CARDS;
  return h(
    "div.stack",
    layout.isSearchable &&
      h("input", {
        type: "search",
        value: searchQuery,
        placeholder: t("people.search"),
        "aria-label": t("people.search"),
        onInput,
      }),
    layout.ids.slice(0, MAX_CARDS).map(renderCard),
    hiddenCount > 0 && h("p.secondary", t("people.more", { count: hiddenCount })),
    !layout.ids.length && h("p.secondary", t("people.no_match")),
  );
}

function renderView() {
  if (!state.people) return renderSpinner(t("app.loading"));
  updateLayout();
  const hasPeople = layout.ids.length > 0 || getPeople().length > 0;
  const damagedCount = state.people.damaged.length;
  const subtitle = damagedCount
    ? h("span.problem", `${t("people.damaged", { count: damagedCount })} `, renderHealthLink())
    : t("people.subtitle");
  const actions = [
    hasPeople && renderAddButton(),
    renderButton([renderIcon("upload"), t("action.import")], openImportDialog),
    hasPeople && renderButton([renderIcon("download"), t("action.export")], () => exportPeople(null)),
  ];
  return [
    renderHeading(t("tab.people"), subtitle, ...actions),
    hasPeople
      ? renderCardList()
      : renderEmptyState("people", t("people.empty_title"), t("people.empty_text"), renderAddButton()),
  ];
}

function measureCards() {
  cardHeights = new Map(
    [...document.querySelectorAll("[data-person]")].map((card) => [
      card.dataset.person,
      card.getBoundingClientRect().height,
    ]),
  );
}

export const peopleView = { needsStore: true, render: renderView, afterRender: measureCards };
