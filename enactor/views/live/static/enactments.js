// The console's list of enactments, newest first.

import * as api from "./api.js";
import { el, reconcile } from "./dom.js";
import { pager } from "./pager.js";
import { chip, empty, tags, time } from "./parts.js";

const ROWS_A_PAGE = 25;
const STATUSES = ["queued", "running", "waiting", "paused", "idle", "finished", "failed", "cancelled"];
const COLUMNS = ["Id", "Status", "Net", "Labels", "Events", "Updated"];

export function enactments({ linkTo }) {
  const search = el("input", {
    type: "search",
    maxlength: 200,
    placeholder: "Search ids, nets and labels",
    "aria-label": "Search",
  });
  const options = STATUSES.map((each) => el("option", each));
  const status = el("select", { "aria-label": "Status" }, el("option", { value: "" }, "Any status"), options);
  const rows = el("tbody");
  const table = el(
    "table",
    { hidden: true },
    el(
      "thead",
      el(
        "tr",
        COLUMNS.map((each) => el("th", each)),
      ),
    ),
    rows,
  );
  const nothing = el(".nothing");
  const pages = pager(
    (after) => api.get("enactments", { search: search.value.trim(), status: status.value, after, limit: ROWS_A_PAGE }),
    show,
  );

  function row({ id, status: state, net, labels, seq, updated, fork_of: original }) {
    const name = [el("a", { href: linkTo(id) }, id), original && el("span.faint.origin", `fork of ${original}`)];
    return el(
      "tr",
      [name, chip(state), net, tags(labels), seq.toLocaleString(), time(updated)].map((cell) => el("td", cell)),
    );
  }

  function show(found) {
    reconcile(rows, found, (each) => [each.id, each.status, each.seq].join(" "), row);
    table.hidden = !found.length;
    const isFiltered = search.value.trim() || status.value;
    const advice = isFiltered
      ? ["No enactment matches"]
      : ["No enactments yet", "Those that any process starts in this store appear here."];
    nothing.replaceChildren(...(found.length ? [] : [empty(...advice)]));
  }

  const heading = el(
    "header.page-title",
    el("h1", "Enactments"),
    el(".filters", { role: "search", oninput: pages.restart }, search, status),
  );
  const node = el(".page.enactments", heading, pages.trouble, table, nothing, pages.node);
  return { node, title: "Enactments", refresh: pages.refresh, pollMs: () => 2000 };
}
